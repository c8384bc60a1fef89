import { createHash } from 'node:crypto';
import { Digest, type Manifest, sha256 } from '../shared/protocol/file.ts';
import type { Stamp } from './stamp.ts';

/** The hashes of a source as far as it has been read. They outlive a failed attempt, so that none starts over. */
export class Reading {
  /** The index to read next. */
  next = 1;
  readonly #whole = createHash('sha256');
  readonly #digest = new Digest();

  /** Takes the next fragment, and returns its checksum. */
  add(plain: Buffer): string {
    const checksum = sha256(plain);
    this.#whole.update(plain);
    this.#digest.add(checksum);
    this.next++;
    return checksum;
  }

  finish({ size, mtimeMs }: Stamp): Manifest {
    return { size, sha256: this.#whole.digest('hex'), mtime: Math.round(mtimeMs), digest: this.#digest.finish() };
  }
}
