import { createHash, type Hash } from 'node:crypto';
import { createSHA256, type IHasher } from 'hash-wasm';
import type { Reader } from './reader.ts';

/**
 * A SHA-256 for a file that may take many ticks: node:crypto cannot save a half-done hash. `resumed` is false without a
 * state, and with one that another version of the library saved. The file then starts over.
 */
export async function resumeHash(state: Uint8Array | undefined): Promise<{ hash: IHasher; resumed: boolean }> {
  const hash = (await createSHA256()).init();
  try {
    return { hash: state ? hash.load(state) : hash, resumed: state !== undefined };
  } catch {
    return { hash, resumed: false };
  }
}

export interface FileHashState {
  next: number;
  offset: number;
  hash: Uint8Array;
}

/** The SHA-256 of a stored file, in steps between which the process may change. */
export class FileHash {
  /** The fragment to be read next, and the bytes before it. */
  next = 1;
  offset = 0;
  readonly #hash: IHasher | Hash;

  private constructor(hash: IHasher | Hash) {
    this.#hash = hash;
  }

  /** A state that another version of the hash library has saved is of no use. The file then starts over. */
  static async from(state: FileHashState | undefined, total: number): Promise<FileHash> {
    // One fragment is one step, so nothing is saved. To start the other hash costs more than a small file does.
    if (total === 1) return new FileHash(createHash('sha256'));
    const { hash, resumed } = await resumeHash(state?.hash);
    return Object.assign(new FileHash(hash), resumed && state && { next: state.next, offset: state.offset });
  }

  /** Reads on for about `maxBytes`, and hands each run to `take` with its offset. */
  async step(
    reader: Reader,
    total: number,
    maxBytes: number,
    take?: (bytes: Buffer, offset: number) => Promise<void>,
  ): Promise<void> {
    const end = this.offset + maxBytes;
    for await (const run of reader.runs(this.next, total)) {
      await take?.(run.length === 1 ? (run[0] as Buffer) : Buffer.concat(run), this.offset);
      for (const plain of run) this.add(plain);
      if (this.offset >= end) return;
    }
  }

  add(plain: Buffer): void {
    this.#hash.update(plain);
    this.offset += plain.length;
    this.next++;
  }

  save(): FileHashState {
    return { next: this.next, offset: this.offset, hash: (this.#hash as IHasher).save() };
  }

  /** Nothing can be added after this. */
  sha256(): string {
    return this.#hash.digest('hex') as string;
  }
}
