import { createSHA256, type IHasher } from 'hash-wasm';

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
