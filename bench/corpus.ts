import { createHash, randomBytes, randomInt } from 'node:crypto';
import { closeSync, createReadStream, linkSync, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MiB } from '../shared/base/limits.ts';

/** Files to be copied, in one flat folder. */
export interface Corpus {
  folder: string;
  /** SHA-256 by name. */
  hashes: Map<string, string>;
  bytes: number;
}

export type Filler = (length: number) => Buffer;

export const random: Filler = (length) => randomBytes(length);

const levels = ['INFO', 'INFO', 'INFO', 'INFO', 'DEBUG', 'DEBUG', 'WARN', 'ERROR'];
const services = ['gateway', 'billing', 'inventory', 'scheduler', 'accounts'];
const paths = ['/api/orders', '/api/customers', '/api/invoices', '/api/products', '/health'];
const endings = ['200 request completed', '200 served from cache', '201 record created', '404 no such record'];
let clock = Date.UTC(2026, 0, 1);

/** Lines as a web service logs them. No block repeats, so nothing gains by deduplication. */
export const logText: Filler = (length) => {
  const pick = (words: string[]): string | undefined => words[randomInt(words.length)];
  let text = '';
  while (text.length < length) {
    clock += randomInt(20);
    const call = `method=GET path=${pick(paths)}/${randomInt(10_000)} client=10.0.${randomInt(4)}.${randomInt(256)}`;
    text += `${new Date(clock).toISOString()} ${pick(levels)} [${pick(services)}] ${call} duration_ms=${randomInt(300)} status=${pick(endings)}\n`;
  }
  return Buffer.from(text.slice(0, length), 'latin1');
};

export function makeCorpus(folder: string, count: number, size: number, fill: Filler, stem = 'file'): Corpus {
  const hashes = new Map<string, string>();
  for (let i = 0; i < count; i++) {
    const name = `${stem}-${i}.dat`;
    const hash = createHash('sha256');
    const fd = openSync(join(folder, name), 'w');
    for (let left = size; left > 0; left -= MiB) {
      const bytes = fill(Math.min(left, MiB));
      hash.update(bytes);
      writeFileSync(fd, bytes);
    }
    closeSync(fd);
    hashes.set(name, hash.digest('hex'));
  }
  return { folder, hashes, bytes: count * size };
}

/** The same files in another folder, as hard links: nothing is left to be written back during a measurement. */
export function linkInto(folder: string, corpus: Corpus): Corpus {
  for (const name of corpus.hashes.keys()) linkSync(join(corpus.folder, name), join(folder, name));
  return { ...corpus, folder };
}

/** Throws unless the copy that `read` gives of each file has the original's hash. It reads 16 at a time. */
export async function verify(
  { hashes }: Pick<Corpus, 'hashes'>,
  where: string,
  read: (name: string) => AsyncIterable<Uint8Array> | Promise<AsyncIterable<Uint8Array>>,
): Promise<void> {
  const left = hashes.entries();
  const reader = async (): Promise<void> => {
    for (const [name, expected] of left) {
      const hash = createHash('sha256');
      for await (const piece of await read(name)) hash.update(piece);
      if (hash.digest('hex') !== expected) throw new Error(`${name} differs in ${where}`);
    }
  };
  await Promise.all(Array.from({ length: 16 }, reader));
}

export async function verifyFolders(corpus: Corpus, folders: string[]): Promise<void> {
  for (const folder of folders) await verify(corpus, folder, (name) => createReadStream(join(folder, name)));
}
