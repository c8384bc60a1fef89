import { createHash } from 'node:crypto';
import { Digest, type Manifest, sha256 } from './file.ts';

/** An empty file has one fragment too. */
export function countFragments(size: number, fragmentSize: number): number {
  return Math.max(Math.ceil(size / fragmentSize), 1);
}

interface Hasher<Input> {
  update(input: Input): unknown;
  digest(encoding: 'hex'): string;
}

/** Takes a file's fragments in order, and works out their checksums and its manifest. */
export class Cutter {
  /** The index of the next fragment, and the bytes before it. */
  next = 1;
  offset = 0;
  readonly #digest: Hasher<string>;
  /** Absent for a file of one fragment, whose checksum is the file's hash. */
  readonly #whole: Hasher<Buffer> | undefined;
  #last = '';

  /** A caller that has to save a half-cut file brings `hashes` of its own. */
  constructor(total: number, hashes?: { whole: Hasher<Buffer>; digest: Hasher<string> }) {
    this.#whole = hashes?.whole ?? (total > 1 ? createHash('sha256') : undefined);
    this.#digest = hashes?.digest ?? new Digest();
  }

  /** Returns the fragment's checksum. */
  add(plain: Buffer): string {
    this.#last = sha256(plain);
    this.#whole?.update(plain);
    this.#digest.update(this.#last);
    this.next++;
    this.offset += plain.length;
    return this.#last;
  }

  finish(mtime: number): Manifest {
    return {
      size: this.offset,
      sha256: this.#whole?.digest('hex') ?? this.#last,
      mtime,
      digest: this.#digest.digest('hex'),
    };
  }
}
