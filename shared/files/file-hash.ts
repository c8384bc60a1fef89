import { createHash, type Hash, randomBytes } from 'node:crypto';
import { createSHA256, type IHasher } from 'hash-wasm';
import { limits } from '../base/limits.ts';
import type { Fragment } from '../protocol/fragment.ts';
import { unpackIfIntact } from '../protocol/fragment.ts';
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

/** Half-done hashes of node:crypto, by the random bytes that were saved in their place. */
const parked = new Map<string, Hash>();

/**
 * The SHA-256 of a stored file, in steps between which the process may change. The hash that can be saved is seven
 * times slower, so a file that is quick to read again takes it only after a step has come to another process.
 */
export class FileHash {
  /** The fragment to be read next, and the bytes before it. */
  next: number;
  offset: number;
  readonly #hash: IHasher | Hash;
  readonly #parkedAs: string;

  private constructor(hash: IHasher | Hash, state?: FileHashState, parkedAs = '') {
    this.#hash = hash;
    this.#parkedAs = parkedAs;
    this.next = state?.next ?? 1;
    this.offset = state?.offset ?? 0;
  }

  /** With a state that is of no use here, the file starts over. */
  static async from(state: FileHashState | undefined, size: number): Promise<FileHash> {
    if (!state && size <= limits.rereadBytes) return new FileHash(createHash('sha256'));
    const key = Buffer.from(state?.hash ?? []).toString('hex');
    const own = parked.get(key);
    if (own) return new FileHash(own.copy(), state, key);
    const { hash, resumed } = await resumeHash(state?.hash);
    return new FileHash(hash, resumed ? state : undefined);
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
      for (const plain of run) this.#add(plain);
      if (this.offset >= end) return;
    }
  }

  /** Adds stored fragments, from `next` on. False if that one or a later one is missing or damaged. */
  addIfIntact(id: string, fragments: Fragment[]): boolean {
    for (const fragment of fragments) {
      const plain = fragment.index === this.next && unpackIfIntact(id, fragment);
      if (!plain) return false;
      this.#add(plain);
    }
    return fragments.length > 0;
  }

  #add(plain: Buffer): void {
    this.#hash.update(plain);
    this.offset += plain.length;
    this.next++;
  }

  save(): FileHashState {
    const { next, offset } = this;
    if ('save' in this.#hash) return { next, offset, hash: this.#hash.save() };
    const hash = randomBytes(16);
    parked.set(hash.toString('hex'), this.#hash).delete(this.#parkedAs);
    if (parked.size > limits.taskConcurrency) parked.delete(parked.keys().next().value as string);
    return { next, offset, hash };
  }

  /** Nothing can be added after this. */
  sha256(): string {
    return this.#hash.digest('hex') as string;
  }
}
