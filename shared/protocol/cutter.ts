import { createHash, type Hash } from 'node:crypto';

import { Digest, type Manifest, sha256 } from './file.ts';

/** The hashes of a source as far as it has been read. They outlive a failed attempt, so that none starts over. */
export class Reading {
  /** The index to read next. */
  next = 1;
  readonly #digest = new Digest();
  /** Absent for a file of one fragment, whose checksum is the file's hash. */
  readonly #whole: Hash | undefined;
  #last = '';

  constructor(total: number) {
    this.#whole = total > 1 ? createHash('sha256') : undefined;
  }

  /** Takes the next fragment, and returns its checksum. */
  add(plain: Buffer): string {
    this.#last = sha256(plain);
    this.#whole?.update(plain);
    this.#digest.add(this.#last);
    this.next++;
    return this.#last;
  }

  finish({ size, mtimeMs }: { size: number; mtimeMs: number }): Manifest {
    return {
      size,
      sha256: this.#whole?.digest('hex') ?? this.#last,
      mtime: Math.round(mtimeMs),
      digest: this.#digest.finish(),
    };
  }
}
