import { constants } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { DropmeshError } from '../../shared/errors.ts';
import { limits } from '../../shared/limits.ts';
import { draftPathOf, entryAt, setMtime, writeAt } from '../../shared/local-paths.ts';
import type { NodeContext } from '../../shared/node.ts';
import { Reader } from '../../shared/peers/reader.ts';
import { headOf } from '../../shared/protocol/file.ts';
import type { FileDoc } from '../../shared/store/documents.ts';
import { layoutOf } from '../../shared/store/files.ts';
import type { Store } from '../../shared/store/store.ts';
import { Pass, type PassState } from '../../shared/tasks/pass.ts';
import type { TaskOutcome } from '../../shared/tasks/task-type.ts';
import { isThere, mtimeOf } from './existing.ts';

/** The draft with this inode has the pass's bytes so far, on disk. */
export interface Draft {
  inode: number;
  pass: PassState;
}

/**
 * Writes one more step of the file's draft, and gives it its name once it is whole and checked. A draft is never cut
 * short, so two exports that meet in one only write the same bytes to the same places.
 */
export async function writeStep(
  node: NodeContext,
  store: Store,
  file: FileDoc,
  path: string,
  earlier: Draft | undefined,
  signal: AbortSignal,
): Promise<TaskOutcome> {
  const layout = layoutOf(file);
  if (!layout) throw new DropmeshError('damaged', 'this node has yet to repair the file');
  const draft = draftPathOf(file._id, path);
  const old = await entryAt(draft);
  // Writing through a link of either kind would change another file.
  if (old && (!old.isFile() || old.nlink > 1 || old.size > layout.size)) await rm(draft);
  const handle = await open(draft, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW);
  let inode: number;
  try {
    const { ino, size } = await handle.stat();
    inode = ino;
    const pass = await Pass.from(earlier?.inode === inode && size >= earlier.pass.offset ? earlier.pass : undefined);
    const reader = new Reader(node, store, { id: file._id, head: headOf(file), layout, local: true, roomy: false });
    await pass.step(reader, file.total, limits.taskStepBytes, (bytes, offset) => writeAt(handle, bytes, offset));
    await setMtime(handle, mtimeOf(file));
    await handle.sync();
    if (pass.next <= file.total) return { resume: { inode, pass: pass.save() } satisfies Draft };
    const sha256 = pass.sha256();
    if (sha256 !== (file.manifest?.sha256 ?? sha256) || pass.offset !== layout.size)
      throw new DropmeshError('bad_checksum', 'the stored bytes do not match its SHA-256; run a scrub');
    // The writing took a while.
    if (await isThere(store, file, path)) return await rm(draft, { force: true }).then(() => 'unchanged');
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  } finally {
    await handle.close();
  }
  signal.throwIfAborted();
  if ((await entryAt(draft))?.ino !== inode) throw new DropmeshError('busy', `another export is writing ${path}`);
  await rename(draft, path);
  // Whoever reads "done" may delete the mesh's copy next, so the name has to be on disk too.
  const folder = process.platform === 'win32' ? undefined : await open(dirname(path));
  await folder?.sync().finally(() => folder.close());
  return 'written';
}
