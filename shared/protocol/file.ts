import { createHash, type Hash, hash } from 'node:crypto';
import * as v from 'valibot';
import { KiB, limits } from '../base/limits.ts';
import { epochMs, integer } from '../base/values.ts';

export function text(maxBytes: number): v.GenericSchema<string> {
  return v.pipe(
    v.string(),
    v.nonEmpty('must not be empty'),
    v.check((input) => Buffer.byteLength(input) <= maxBytes, `must be at most ${maxBytes} bytes`),
    // MongoDB would store half a surrogate pair as another character, and the id would no longer fit the name.
    v.check((input) => input.isWellFormed() && !input.includes('\0'), 'must be valid Unicode without NUL'),
  );
}

export const Producer = text(limits.producerBytes);
export const Filename = text(limits.filenameBytes);
export const FileId = v.pipe(v.string(), v.regex(/^[0-9a-f]{32}$/, 'must be 32 lower-case hex digits'));
export const Sha256 = v.pipe(v.string(), v.regex(/^[0-9a-f]{64}$/, 'must be 64 lower-case hex digits'));
export const StoreId = v.pipe(v.string(), v.regex(/^[\w-]{1,64}$/, 'must be a store id'));
export const NodeName = v.pipe(
  v.string(),
  v.regex(/^[a-zA-Z0-9][\w-]{0,49}$/, 'must be 1 to 50 letters, digits, dashes or underscores'),
);
export const NodeUrl = v.pipe(
  v.string(),
  v.trim(),
  v.check(
    (url) => /^https?:\/\/[^@?#\s]+$/i.test(url) && URL.canParse(url),
    'must have URLs such as http://host:7400, with no password',
  ),
  v.transform((url) => new URL(url).href.replace(/\/+$/, '')),
);
export const NodeUrls = v.pipe(
  v.array(NodeUrl, 'must be a list of URLs'),
  v.nonEmpty('must have a URL'),
  v.maxLength(limits.peerUrls, `must have at most ${limits.peerUrls} URLs`),
);
export const Secret = v.pipe(v.string(), v.regex(/^[\x21-\x7e]+$/, 'must be printable ASCII without spaces'));
export const Index = integer(1, limits.fileFragments);
export const ByteCount = integer(0, Number.MAX_SAFE_INTEGER);

export const FileState = v.picklist(['receiving', 'complete', 'deleted']);
export type FileState = v.InferOutput<typeof FileState>;

/** What names a file. */
export const FileKey = v.object({ producer: Producer, filename: Filename, timestamp: epochMs });
export type FileKey = v.InferOutput<typeof FileKey>;

/** What every fragment says about its file. A bare file will never get a manifest: it is complete by count. */
export const FileHead = v.object({ ...FileKey.entries, total: Index, bare: v.optional(v.boolean(), false) });
export type FileHead = v.InferOutput<typeof FileHead>;

export const Manifest = v.object({
  size: ByteCount,
  sha256: Sha256,
  mtime: integer(-8.64e15, 8.64e15),
  digest: Sha256,
});
export type Manifest = v.InferOutput<typeof Manifest>;

/** Of a file that came back from the trash: the id that was deleted, and the timestamp that the version first had. */
export const Restored = v.object({ from: FileId, timestamp: epochMs });
export type Restored = v.InferOutput<typeof Restored>;

export function headOf({ producer, filename, timestamp, total, bare }: FileHead): FileHead {
  return { producer, filename, timestamp, total, bare };
}

export function fileId({ producer, filename, timestamp }: FileKey): string {
  return sha256(JSON.stringify([producer, filename, timestamp])).slice(0, 32);
}

export function sha256(data: string | Buffer): string {
  return hash('sha256', data);
}

/** A file's digest: the SHA-256 of its fragments' checksums, as hex text, in order. */
export function digestOf(fragments: { checksum: string }[]): string {
  return sha256(fragments.map((fragment) => fragment.checksum).join(''));
}

/** The same as digestOf, for a file whose checksums are too many to hold. */
export class Digest {
  #hash: Hash | undefined;
  /** Not yet hashed. For most files that is all, and one call is much cheaper than a Hash object. */
  #text = '';

  update(checksum: string): void {
    this.#text += checksum;
    if (this.#text.length < 64 * KiB) return;
    this.#hash = (this.#hash ?? createHash('sha256')).update(this.#text);
    this.#text = '';
  }

  digest(): string {
    return this.#hash?.update(this.#text).digest('hex') ?? sha256(this.#text);
  }
}
