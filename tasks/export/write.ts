import { createHash } from 'node:crypto';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { Draft } from '../../shared/disk/durable.ts';
import { chunksAt, draftPathOf, entryAt, entryNow, inTheWay, kindOf } from '../../shared/disk/safe-paths.ts';
import { FileHash, type FileHashState } from '../../shared/files/file-hash.ts';
import { type ReadContext, Reader } from '../../shared/files/reader.ts';
import { headOf } from '../../shared/protocol/file.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import type { Lookup } from '../../shared/store/lookup.ts';
import { hasLookalike, hasOlderVersionWith } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskOutcome } from '../../shared/tasks/task-type.ts';

export function mtimeOf({ manifest, versionTime }: FileRecord): number {
  return manifest?.mtime ?? versionTime;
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

/** The draft with this inode has on disk the bytes that are hashed so far. */
export interface Progress {
  inode: number;
  pass: FileHashState;
}

/**
 * Writes one more step of the file's draft, and gives it its name once it is whole and checked. A draft is never cut
 * short, so two exports that meet in one only write the same bytes to the same places.
 */
export async function writeStep(
  node: ReadContext,
  store: Store,
  file: FileRecord,
  { root, path, only }: { root: string; path: string; only: Lookup['only'] },
  earlier: Progress | undefined,
  signal: AbortSignal,
): Promise<TaskOutcome> {
  const { id, layout } = file;
  if (!layout) throw new DropmeshError('damaged', 'this node has yet to repair the file');
  const draft = await Draft.open(draftPathOf(id, path), layout.size);
  const { inode, size } = draft;
  try {
    const hash = await FileHash.from(
      earlier?.inode === inode && size >= earlier.pass.offset ? earlier.pass : undefined,
      layout.size,
    );
    const reader = new Reader(node, store, { id, head: headOf(file), layout, local: true, only });
    await hash.step(reader, file.total, limits.taskStepBytes, (bytes, offset) => draft.write(bytes, offset));
    await draft.sync(mtimeOf(file));
    if (hash.next <= file.total) return { resume: { inode, pass: hash.save() } satisfies Progress };
    const sha256 = hash.sha256();
    if (sha256 !== (file.manifest?.sha256 ?? sha256) || hash.offset !== layout.size)
      throw new DropmeshError('bad_checksum', 'the stored bytes do not match its SHA-256; run a scrub');
    // The writing took a while.
    if (entryNow(path) && (await isThere(store, file, path))) return await draft.remove().then(() => 'unchanged');
  } catch (error) {
    await draft.remove();
    throw error;
  } finally {
    await draft.close();
  }
  signal.throwIfAborted();
  await draft.publish(path, root);
  return 'written';
}
