import { createHash } from 'node:crypto';
import { chunksAt, entryAt, inTheWay, kindOf } from '../../shared/disk/safe-paths.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import { hasLookalike, hasOlderVersionWith } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';

export function mtimeOf({ manifest, timestamp }: FileRecord): number {
  return manifest?.mtime ?? timestamp;
}

/**
 * True if the path has this file already. False if it is free, or has an older version, which may be replaced.
 * Anything else there is somebody's own, and is refused.
 */
export async function isThere(store: Store, file: FileRecord, path: string): Promise<boolean> {
  const entry = await entryAt(path);
  if (!entry) return false;
  if (!entry.isFile()) throw inTheWay(path, kindOf(entry));
  const mtime = Math.floor(entry.mtimeMs);
  // Reading it is needed only where another version looks the same.
  if (entry.size === file.manifest?.size && mtime === mtimeOf(file) && !(await hasLookalike(store, file, mtime)))
    return true;
  const hash = createHash('sha256');
  for await (const chunk of chunksAt(path)) hash.update(chunk);
  const sha256 = hash.digest('hex');
  if (sha256 === file.manifest?.sha256) return true;
  if (await hasOlderVersionWith(store, file, sha256)) return false;
  throw inTheWay(path, 'exists, with bytes that are no older version of this file');
}
