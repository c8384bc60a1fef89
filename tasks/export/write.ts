import type { NodeContext } from '../../node/context.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { Draft } from '../../shared/disk/durable.ts';
import { draftPathOf } from '../../shared/disk/safe-paths.ts';
import { Pass, type PassState } from '../../shared/files/file-hash.ts';
import { Reader } from '../../shared/files/reader.ts';
import { headOf } from '../../shared/protocol/file.ts';
import type { FileDoc } from '../../shared/store/documents.ts';
import { layoutOf } from '../../shared/store/file-docs.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskOutcome } from '../../shared/tasks/task-type.ts';
import { isThere, mtimeOf } from './existing.ts';

/** The draft with this inode has the pass's bytes so far, on disk. */
export interface Progress {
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
  { root, path }: { root: string; path: string },
  earlier: Progress | undefined,
  signal: AbortSignal,
): Promise<TaskOutcome> {
  const layout = layoutOf(file);
  if (!layout) throw new DropmeshError('damaged', 'this node has yet to repair the file');
  const draft = await Draft.open(draftPathOf(file._id, path), layout.size);
  const { inode, size } = draft;
  try {
    const pass = await Pass.from(earlier?.inode === inode && size >= earlier.pass.offset ? earlier.pass : undefined);
    const reader = new Reader(node, store, { id: file._id, head: headOf(file), layout, local: true });
    await pass.step(reader, file.total, limits.taskStepBytes, (bytes, offset) => draft.write(bytes, offset));
    await draft.sync(mtimeOf(file));
    if (pass.next <= file.total) return { resume: { inode, pass: pass.save() } satisfies Progress };
    const sha256 = pass.sha256();
    if (sha256 !== (file.manifest?.sha256 ?? sha256) || pass.offset !== layout.size)
      throw new DropmeshError('bad_checksum', 'the stored bytes do not match its SHA-256; run a scrub');
    // The writing took a while.
    if (await isThere(store, file, path)) return await draft.remove().then(() => 'unchanged');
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
