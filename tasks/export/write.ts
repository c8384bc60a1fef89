import PQueue from 'p-queue';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { faultOf, inTheWay, partsOf } from '../../shared/disk/safe-paths.ts';
import { type ReadContext, Reader } from '../../shared/files/reader.ts';
import { headOf } from '../../shared/protocol/file.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import type { Lookup } from '../../shared/store/lookup.ts';
import { hasLookalike, hasOlderVersionWith } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskRun } from '../../shared/tasks/task-type.ts';
import { type Found, mtimeOf, type Target, type Written } from './target.ts';

/** What one call of an export's `handle` works with. */
export interface Step extends Pick<TaskRun<unknown>, 'signal' | 'use'> {
  node: ReadContext;
  target: Target;
}

/** As a path below the target, with `/`. */
export function pathOf(...names: string[]): string {
  const name = ['.', ...names].join('/');
  const fault = faultOf(name);
  if (fault) throw new DropmeshError('bad_request', `not saved, as ${fault}`);
  return partsOf(name).join('/');
}

/**
 * True if what was found is this file. False if it is an older version, which may be replaced.
 * Anything else is somebody's own, and is refused.
 */
export async function isThere(store: Store, file: FileRecord, found: Found): Promise<boolean> {
  const mtime = mtimeOf(file);
  const isAlike = found.size === file.manifest?.size;
  // Reading it is needed only where another version looks the same.
  if (isAlike && found.mtime === mtime && !(await hasLookalike(store, file, mtime))) return true;
  const sha256 = await found.sha256();
  if (sha256 === file.manifest?.sha256) return isAlike;
  if (await hasOlderVersionWith(store, file, sha256)) return false;
  throw inTheWay(found.place, 'exists, with bytes that are no older version of this file');
}

/** Each holds some MiB. */
function largeWrites(): PQueue {
  return new PQueue({ concurrency: limits.taskFilesAtOnce });
}

/** Each holds a whole part. */
function hugeWrites(): PQueue {
  return new PQueue({ concurrency: limits.largeFilesAtOnce });
}

/** One more step of writing a file, unless it is there already. `beforeChange` is awaited before any is. */
export function writeFile(
  { node, target, signal, use }: Step,
  { store, file, only }: Lookup & { file: FileRecord },
  path: string,
  earlier: unknown,
  beforeChange?: () => Promise<void>,
): Promise<Written> {
  return target.use(store, async () => {
    const found = !earlier && (await target.look(path));
    if (found && (await isThere(store, file, found))) return target.keep(path).then(() => 'unchanged');
    const { id, layout } = file;
    if (!layout) throw new DropmeshError('damaged', 'this node has yet to repair the file');
    await beforeChange?.();
    const { size } = layout;
    const write = (): Promise<Written> => {
      const reader = new Reader(node, store, { id, head: headOf(file), layout, local: true, only });
      const step = { file, size, reader, earlier: earlier ?? undefined, signal };
      return target.writeStep(path, { ...step, isThere: (found) => isThere(store, file, found) });
    };
    if (size <= limits.readPieceBytes) return write();
    return (await use(size > limits.batchBytes ? hugeWrites : largeWrites)).add(write, { signal });
  });
}
