import { crc32 } from 'node:zlib';
import * as v from 'valibot';
import { sum } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { check, formatSize, integer } from '../base/values.ts';
import { ByteCount, FileHead, type FileKey, fileId, headOf, Manifest, Restored, Sha256 } from './file.ts';
import { checkIndex, codecs, crcMatches, type Fragment, type Part } from './fragment.ts';
import { parseJson } from './json.ts';

// Layout: "DMB", a version byte, the header's length and CRC-32 (big-endian), the JSON header, the fragments' bytes.
const magic = 'DMB';
const version = 1;
const preambleBytes = 12;

export const batchType = 'application/vnd.dropmesh.batch';

const Descriptor = v.object({
  index: ByteCount,
  size: ByteCount,
  length: ByteCount,
  checksum: Sha256,
  codec: v.picklist(codecs),
  crc: integer(0, 0xffffffff),
});

const Item = v.object({ ...FileHead.entries, manifest: v.optional(Manifest), fragments: v.array(Descriptor) });

/** Only a peer may say that a file is a restore, since that ends another file's time in the trash. */
const PeerItem = v.object({ ...Item.entries, restored: v.optional(Restored) });
type Item = v.InferOutput<typeof PeerItem>;

/** As much of the header as it takes to tell the files apart. */
const Frame = v.object({
  files: v.pipe(
    v.array(v.object({ fragments: v.array(v.object({ size: ByteCount, length: ByteCount })) })),
    v.maxLength(limits.page, `must be at most ${limits.page} files`),
  ),
});
type Frame = v.InferOutput<typeof Frame>;

/** A file of a batch that cannot be taken, for a fault of its own. */
export interface Rejection {
  id: string;
  error: DropmeshError;
}

export function isBatch(body: Buffer): boolean {
  return body.toString('latin1', 0, magic.length) === magic;
}

/** At most what a file adds to the header, fragments aside: JSON may spend six bytes on one character. */
export function headerBytesOf(head: FileKey): number {
  return 500 + 6 * (head.filename.length + head.producer.length);
}

/** The pieces of the body, in order. The fragments' bytes are not copied. */
export function encodeBatch(parts: Part[]): Buffer[] {
  const files = parts.map(
    ({ head: { producer, filename, timestamp, total, bare }, manifest, restored, fragments }) => ({
      producer,
      filename,
      timestamp,
      total,
      bare,
      manifest,
      restored,
      fragments: fragments.map(({ index, size, checksum, codec, crc, data }) => {
        return { index, size, length: data.length, checksum, codec, crc };
      }),
    }),
  );
  const header = Buffer.from(JSON.stringify({ files: files satisfies Item[] }));
  const preamble = Buffer.alloc(preambleBytes, magic);
  preamble.writeUInt8(version, 3);
  preamble.writeUInt32BE(header.length, 4);
  preamble.writeUInt32BE(crc32(header), 8);
  return [preamble, header, ...parts.flatMap((part) => part.fragments.map((fragment) => fragment.data))];
}

function readHeader(body: Buffer): { header: Frame; offset: number } {
  if (body.length < preambleBytes) throw truncated();
  if (!isBatch(body)) throw new DropmeshError('bad_batch', `a batch must start with ${magic}`);
  if (body[3] !== version) throw new DropmeshError('bad_batch', `this node reads batch version ${version} only`);
  const length = body.readUInt32BE(4);
  if (length > limits.batchHeaderBytes) throw tooLarge('a batch header', limits.batchHeaderBytes);
  const offset = preambleBytes + length;
  if (offset > body.length) throw truncated();
  const bytes = body.subarray(preambleBytes, offset);
  if (crc32(bytes) !== body.readUInt32BE(8)) throw new DropmeshError('bad_checksum', 'the batch header fails its CRC');
  const header = parseJson(bytes);
  check(Frame, header, 'bad_batch');
  // As it came, since the check returns only the fields that it names.
  return { header: header as Frame, offset };
}

function checkDeclaredSizes({ files }: Frame): void {
  const descriptors = files.flatMap((file) => file.fragments);
  if (descriptors.length > limits.batchFragments) {
    throw new DropmeshError('too_large', `a batch may hold at most ${limits.batchFragments} fragments`);
  }
  if (sum(descriptors, ({ size, length }) => Math.max(size, length)) > limits.bodyBytes)
    throw tooLarge('a batch, decompressed,', limits.bodyBytes);
}

function decodeItem(file: Item, bytes: Buffer, maxFragmentBytes: number): Part {
  const id = fileId(file);
  if (file.bare && file.manifest) throw new DropmeshError('bad_batch', 'a bare file cannot have a manifest');
  let [previous, offset] = [0, 0];
  const fragments = file.fragments.map(({ index, size, length, checksum, codec, crc }): Fragment => {
    if (Math.max(size, length) > maxFragmentBytes) throw tooLarge('a fragment', maxFragmentBytes);
    checkIndex(index, file.total);
    if (index <= previous) throw new DropmeshError('bad_index', 'the indexes of a file must rise within a batch');
    const fragment = { index, size, checksum, codec, crc, data: bytes.subarray(offset, offset + length) };
    if (!crcMatches(id, fragment)) throw new DropmeshError('bad_checksum', `fragment ${index} of ${id} fails its CRC`);
    offset += length;
    previous = index;
    return fragment;
  });
  return { id, head: headOf(file), fragments, manifest: file.manifest, restored: file.restored };
}

/** Its sender knows it by that id. A field that is nested deeply enough would overflow the stack on its way there. */
function idOfRejected(file: object): string {
  const flat = Object.entries(file).filter(([, value]) => typeof value !== 'object');
  return fileId(Object.fromEntries(flat) as FileKey);
}

/**
 * Checks the framing, and then each file: its fields, its CRCs and whatever `verify` adds. A fault in one file leaves
 * the others good. The fragments are views into `body`.
 */
export function decodeItems(
  body: Buffer,
  maxFragmentBytes: number,
  verify?: (part: Part) => void,
  schema: typeof Item | typeof PeerItem = Item,
): (Part | Rejection)[] {
  let { header, offset } = readHeader(body);
  checkDeclaredSizes(header);
  const lengths = header.files.map(({ fragments }) => sum(fragments, ({ length }) => length));
  const rest = body.length - offset - sum(lengths, (length) => length);
  if (rest < 0) throw truncated();
  if (rest > 0) throw new DropmeshError('bad_batch', 'the batch has bytes after its last fragment');
  return header.files.map((file, position) => {
    const start = offset;
    offset += lengths[position] ?? 0;
    try {
      const item = check(schema, file, 'bad_batch', `files.${position}`);
      const part = decodeItem(item, body.subarray(start, offset), maxFragmentBytes);
      verify?.(part);
      return part;
    } catch (error) {
      if (!(error instanceof DropmeshError)) throw error;
      return { id: idOfRejected(file), error };
    }
  });
}

/** For a peer's batch, which is good only as a whole. */
export function decodeBatch(body: Buffer, maxFragmentBytes: number = limits.fragmentBytes): Part[] {
  return decodeItems(body, maxFragmentBytes, undefined, PeerItem).map((item) => {
    if ('error' in item) throw item.error;
    return item;
  });
}

function truncated(): DropmeshError {
  return new DropmeshError('bad_batch', 'the batch is truncated');
}

export function tooLarge(what: string, maxBytes: number): DropmeshError {
  return new DropmeshError('too_large', `${what} may be at most ${formatSize(maxBytes)}`);
}
