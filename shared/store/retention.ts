import type { Filter } from 'mongodb';
import { groupBy } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { foldersAbove, listNameOf, runKeyOf } from '../protocol/runs.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { inFolderOf, readListsAbove } from './runs.ts';
import { filenameIndex, plainFiles } from './setup.ts';
import { later, type Store } from './store.ts';
import { deleterOf, writeTombstones } from './tombstones.ts';

// Versions of a run share files, so all that its newest version closed expires together, by the age of the last part.

const never = new Date(8.64e15);

function expireFiles(store: Store, files: FileDoc[]): Promise<number> {
  const deletedBy = deleterOf(store, { key: '(retain)', address: null });
  const deletions = files.map((head) => ({ head, deletedBy }));
  return writeTombstones(store, deletions, 'expired');
}

/** Groups the records by the newest list of the outermost run that they belong to, if any. */
async function groupByRun(store: Store, due: FileDoc[]): Promise<Map<FileDoc | undefined, FileDoc[]>> {
  const lists = await readListsAbove(store, due);
  const newest = new Map(lists.map((list) => [`${list.producer}\0${list.filename}`, list]));
  return groupBy(due, ({ producer, filename, timestamp, restored }) =>
    foldersAbove(filename)
      .map((name) => newest.get(`${producer}\0${listNameOf(name)}`))
      .find((list) => list && list.timestamp >= (restored?.timestamp ?? timestamp)),
  );
}

/** Has the `due` records wait for the rest of their run, or else deletes a page of it. */
async function expireRun(store: Store, list: FileDoc, due: FileDoc[], limit: Date): Promise<void> {
  const { files } = store[core];
  const closed = { $lte: list.timestamp };
  // A later list, as of a run inside this one, may have some of these files.
  const parts: Filter<FileDoc> = {
    ...inFolderOf(runKeyOf(list)),
    state: { $ne: 'deleted' },
    $or: [{ timestamp: closed }, { 'restored.timestamp': closed }, { run: true }],
  };
  const wait = (retainFrom: Date): Promise<unknown> =>
    files.updateMany({ _id: { $in: due.map(({ _id }) => _id) } }, { $set: { retainFrom } }, store.lazily);
  const younger = await files.findOne({ ...parts, at: { $gte: limit } }, { hint: filenameIndex });
  if (younger) return void (await wait(younger.at));
  const options = { hint: filenameIndex, limit: limits.page };
  const page = await files.find({ ...parts, ...plainFiles, storedAt: { $exists: true } }, options).toArray();
  // The lists stay, as the tombstones do, so that the run can be restored.
  await (page.length > 0 ? expireFiles(store, page) : wait(never));
}

/** One step of deleting the files that were stored here longer ago than `retainMs`. Resolves with whether it has found any. */
export async function expire(store: Store, retainMs: number): Promise<boolean> {
  if (store.noDelete) return false;
  const limit = later(store, -retainMs);
  const find = (age: Filter<FileDoc>): Promise<FileDoc[]> =>
    store[core].files.find({ state: 'complete', ...age }, { limit: limits.page }).toArray();
  const waited = await find({ retainFrom: { $lt: limit } });
  const due = waited.length > 0 ? waited : await find({ retainFrom: { $exists: false }, at: { $lt: limit } });
  if (due.length === 0) return false;
  const deadline = performance.now() + limits.briefMs;
  for (const [list, records] of await groupByRun(store, due)) {
    await (list ? expireRun(store, list, records, limit) : expireFiles(store, records));
    if (performance.now() > deadline) break;
  }
  return true;
}
