import { subtle } from 'node:crypto';
import { brotliCompressSync, brotliDecompressSync, constants, crc32 } from 'node:zlib';
import { sum } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { KiB, limits } from '../base/limits.ts';
import { digestOf, type FileHead, type Manifest, type Restored, sha256 } from './file.ts';

export const codecs = ['none', 'br'] as const;

/** The one fragment type: every wire format decodes to it, and stores keep it as it is. */
export interface Fragment {
  index: number;
  /** Length of the plain bytes. */
  size: number;
  /** SHA-256 of the plain bytes: the fragment's identity. */
  checksum: string;
  codec: (typeof codecs)[number];
  /** The cheap check for later hops. It covers the fields above too, so that none of them can rot unseen. */
  crc: number;
  data: Buffer;
}

/** What one request holds of one file. A manifest asks for a receipt. */
export interface Part {
  id: string;
  head: FileHead;
  fragments: Fragment[];
  manifest?: Manifest;
  /** A restore's mark goes with its bytes, so that it has as many copies as they do. */
  restored?: Restored;
}

/** Whether the part is a file's every fragment, with its manifest. */
export function isWhole({ head, fragments, manifest }: Part): boolean {
  return manifest !== undefined && fragments.length === head.total;
}

/** The fragments' bytes as they are stored and sent, after compression. */
export function packedBytesOf(parts: Part[]): number {
  return sum(parts, ({ fragments }) => sum(fragments, ({ data }) => data.length));
}

function crcOf(id: string, { index, size, checksum, codec, data }: Fragment): number {
  const seed = crc32(`${id}:${index}:${size}:${checksum}:${codec}:`);
  // zlib answers 0 for some empty buffers, whatever the seed.
  return data.length === 0 ? seed : crc32(data, seed);
}

export function crcMatches(id: string, fragment: Fragment): boolean {
  return crcOf(id, fragment) === fragment.crc;
}

/** The same bytes as a fragment of another file. */
export function forFile(id: string, fragment: Fragment): Fragment {
  const { index, size, checksum, codec, data } = fragment;
  return { index, size, checksum, codec, data, crc: crcOf(id, fragment) };
}

const sampleBytes = 16 * KiB;

function compress(plain: Buffer): Buffer | undefined {
  const params = { [constants.BROTLI_PARAM_QUALITY]: 0 };
  const data = brotliCompressSync(plain, { params, chunkSize: Math.max(plain.length >> 1, KiB) });
  return data.length < plain.length * 0.9 ? data : undefined;
}

/** Below a sample's length, starting the codec costs more than it saves. */
function compressIfWorthwhile(plain: Buffer): Buffer | undefined {
  if (plain.length < sampleBytes) return undefined;
  const start = (plain.length - sampleBytes) >> 1;
  return compress(plain.subarray(start, start + sampleBytes)) && compress(plain);
}

export function pack(id: string, index: number, plain: Buffer, checksum = sha256(plain), mayCompress = true): Fragment {
  const compressed = mayCompress ? compressIfWorthwhile(plain) : undefined;
  const codec = compressed ? 'br' : 'none';
  const fragment: Fragment = { index, size: plain.length, checksum, codec, crc: 0, data: compressed ?? plain };
  fragment.crc = crcOf(id, fragment);
  return fragment;
}

function decompress({ index, size, codec, data }: Fragment): Buffer {
  let plain = data;
  try {
    // One byte of slack lets the output fit a single buffer.
    const room = { maxOutputLength: Math.max(size, 1), chunkSize: Math.max(size + 1, KiB) };
    if (codec === 'br') plain = brotliDecompressSync(data, room);
  } catch (cause) {
    throw new DropmeshError('bad_batch', `fragment ${index} does not decompress to its declared size`, cause);
  }
  if (plain.length !== size) throw new DropmeshError('bad_batch', `fragment ${index} is not of its declared size`);
  return plain;
}

/** The plain bytes, checked against the fragment's size and identity. */
export function unpack(fragment: Fragment): Buffer {
  const plain = decompress(fragment);
  if (sha256(plain) !== fragment.checksum)
    throw new DropmeshError('bad_checksum', `fragment ${fragment.index} fails its SHA-256`);
  return plain;
}

/** Both checks, for stored bytes: undefined means damage. */
export function unpackIfIntact(id: string, fragment: Fragment): Buffer | undefined {
  try {
    return crcMatches(id, fragment) ? unpack(fragment) : undefined;
  } catch {
    return undefined;
  }
}

/** The same, but a large fragment is hashed in another thread, so that one read can use two cores. */
export async function unpackInParallel(id: string, fragment: Fragment): Promise<Buffer | undefined> {
  if (fragment.size < limits.parallelHashBytes) return unpackIfIntact(id, fragment);
  let plain: Buffer;
  try {
    if (!crcMatches(id, fragment)) return undefined;
    plain = decompress(fragment);
  } catch {
    return undefined;
  }
  return Buffer.from(await subtle.digest('SHA-256', plain)).toString('hex') === fragment.checksum ? plain : undefined;
}

/** The first node's duty. Later hops trust the CRC. */
export function verifyPart({ head, fragments, manifest }: Part): void {
  for (const fragment of fragments) unpack(fragment);
  if (!manifest || fragments.length < head.total) return;
  const agrees =
    digestOf(fragments) === manifest.digest &&
    sum(fragments, ({ size }) => size) === manifest.size &&
    (head.total > 1 || fragments[0]?.checksum === manifest.sha256);
  if (!agrees) throw new DropmeshError('bad_checksum', 'a manifest does not match the fragments that came with it');
}

export function checkIndex(index: number, total: number): void {
  if (index < 1 || index > total) throw new DropmeshError('bad_index', `index ${index} is outside 1..${total}`);
}
