import { randomBytes } from 'node:crypto';
import { mkdir, open, readdir, rename, rm, stat, statfs } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { allFinished, sum } from '../base/arrays.ts';
import { hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { syncFolder, syncParents } from '../disk/durable.ts';
import type { BlobRange, BlobStore, NewBlob, Place } from './blob-store.ts';

function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error) => (hasCode(error, 'ENOENT') ? undefined : Promise.reject(error)));
}

async function writeAll(path: string, pieces: Buffer[]): Promise<void> {
  const handle = await open(path, 'wx', 0o600);
  try {
    const { bytesWritten } = await handle.writev(pieces);
    // A write that stopped halfway reports no error. Going on from there does.
    if (bytesWritten < sum(pieces, ({ length }) => length))
      await handle.writeFile(Buffer.concat(pieces).subarray(bytesWritten));
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** Each blob is a file, and its key is its path: a name, or a subfolder and a name. */
class FolderBlobs implements BlobStore {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  async write(blobs: NewBlob[]): Promise<void> {
    const paths = await allFinished(blobs.map((blob) => this.#writeOne(blob)));
    // After all the renames, so that one commit of the file system serves them all. Any subfolder may be new.
    await allFinished([...new Set([...paths.map(dirname), this.#root])].map(syncFolder));
  }

  async #writeOne({ key, pieces }: NewBlob): Promise<string> {
    const path = join(this.#root, key);
    const draft = `${path}.${randomBytes(4).toString('hex')}`;
    try {
      await writeAll(draft, pieces).catch(async (error) => {
        if (!hasCode(error, 'ENOENT') || !key.includes('/')) throw error;
        await mkdir(dirname(path), 0o700).catch((error) => hasCode(error, 'EEXIST') || Promise.reject(error));
        await writeAll(draft, pieces);
      });
      await rename(draft, path);
    } catch (error) {
      await rm(draft, { force: true }).catch(() => undefined);
      throw error;
    }
    return path;
  }

  read(ranges: BlobRange[]): Promise<Buffer[]> {
    return allFinished(ranges.map((range) => this.#readOne(range)));
  }

  async #readOne({ key, offset, length }: BlobRange): Promise<Buffer> {
    const handle = await unlessMissing(open(join(this.#root, key)));
    if (!handle) return Buffer.alloc(0);
    try {
      const bytes = Buffer.allocUnsafe(length);
      let at = 0;
      for (let count = -1; count !== 0 && at < length; at += count)
        count = (await handle.read(bytes, at, length - at, offset + at)).bytesRead;
      return bytes.subarray(0, at);
    } finally {
      await handle.close();
    }
  }

  has(ranges: BlobRange[]): Promise<boolean[]> {
    return allFinished(
      ranges.map(async ({ key, offset, length }) => {
        const found = await unlessMissing(stat(join(this.#root, key)));
        return found !== undefined && found.size >= offset + length;
      }),
    );
  }

  async list(after: string, limit: number, folder = ''): Promise<string[]> {
    const entries = await readdir(join(this.#root, folder), { withFileTypes: true });
    const keys: string[] = [];
    for (const key of entries.map((entry) => `${folder}${entry.name}${entry.isDirectory() ? '/' : ''}`).sort()) {
      if (keys.length === limit) break;
      if (!key.endsWith('/')) {
        if (key > after) keys.push(key);
      } else if (key > after || after.startsWith(key)) keys.push(...(await this.list(after, limit - keys.length, key)));
    }
    return keys;
  }

  async remove(keys: string[]): Promise<void> {
    const paths = keys.map((key) => join(this.#root, key));
    await allFinished(paths.map((path) => rm(path, { force: true })));
    // Else a power cut would bring back the bytes of a deleted file.
    await allFinished([...new Set(paths.map(dirname))].map((folder) => unlessMissing(syncFolder(folder))));
  }
}

export function openFolder(path: string): Place {
  return {
    trustMs: limits.folderTrustMs,
    bucket: null,
    async create(storeId) {
      await mkdir(join(path, storeId), { recursive: true, mode: 0o700 });
      await syncParents(join(path, storeId));
    },
    blobsOf: (storeId) => new FolderBlobs(join(path, storeId)),
    subfolders: async () => (await unlessMissing(readdir(path))) ?? [],
    async freeBytes() {
      const { bavail, bsize } = await statfs(path);
      return bavail * bsize;
    },
    close: () => undefined,
  };
}
