import { createHash } from 'node:crypto';
import { chunksAt, entryAt, inTheWay, kindOf } from '../../shared/disk/safe-paths.ts';
import type { FileDoc } from '../../shared/store/documents.ts';
import type { Store } from '../../shared/store/store.ts';

export function mtimeOf({ manifest, timestamp }: FileDoc): number {
  return manifest?.mtime ?? timestamp;
}

/**
 * True if the path has this file already. False if it is free, or has an older version, which may be replaced.
 * Anything else there is somebody's own, and is refused.
 */
export async function isThere(store: Store, file: FileDoc, path: string): Promise<boolean> {
  const entry = await entryAt(path);
  if (!entry) return false;
  if (!entry.isFile()) throw inTheWay(path, kindOf(entry));
  const { producer, filename } = file;
  const ofThatSize = { producer, filename, 'manifest.size': entry.size };
  const mtime = Math.floor(entry.mtimeMs);
  if (entry.size === file.manifest?.size && mtime === mtimeOf(file)) {
    // Reading it is needed only where another version looks the same.
    const twin = { ...ofThatSize, 'manifest.mtime': mtime, 'manifest.digest': { $ne: file.manifest.digest } };
    if (!(await store.files.findOne(twin))) return true;
  }
  const hash = createHash('sha256');
  for await (const chunk of chunksAt(path)) hash.update(chunk);
  const sha256 = hash.digest('hex');
  if (sha256 === file.manifest?.sha256) return true;
  const older = { ...ofThatSize, 'manifest.sha256': sha256, timestamp: { $lt: file.timestamp } };
  if (await store.files.findOne(older)) return false;
  throw inTheWay(path, 'exists, with bytes that are no older version of this file');
}
