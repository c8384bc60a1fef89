import type { Filter } from 'mongodb';
import { headOf } from '../protocol/file.ts';
import type { RunRow, RunSearch } from '../protocol/mesh-service.ts';
import { type Delivery, foldersAbove, listNameOf, type RunKey, runKeyOf } from '../protocol/runs.ts';
import { core } from './collections.ts';
import type { FileDoc, RunCheck } from './documents.ts';
import { infoOf, layoutOf } from './file-docs.ts';
import { within, withPrefix } from './select.ts';
import { anyTime, damagedFiles, damagedIndex, deletedIndex, filenameIndex, idIndex, runIndex } from './setup.ts';
import type { Store } from './store.ts';

export type { RunCheck };

export function inFolderOf({ producer, name }: RunKey): Filter<FileDoc> {
  return { producer, ...withPrefix(`${name}/`) };
}

/** The lists of the runs that these names lie in, whoever produced them. Oldest first. */
export async function readListsAbove(store: Store, files: { filename: string }[]): Promise<FileDoc[]> {
  const names = [...new Set(files.flatMap(({ filename }) => foldersAbove(filename)))].map(listNameOf);
  if (names.length === 0) return [];
  const filter = { filename: { $in: names }, run: true, state: { $ne: 'deleted' } } as const;
  const lists = await store[core].files.find(filter, { hint: filenameIndex }).toArray();
  return lists.sort((a, b) => a.timestamp - b.timestamp);
}

/** Each count walks an index that holds only such files, so it costs next to nothing for a sound run. */
async function countFaults({ [core]: { files } }: Store, run: RunKey): Promise<number[]> {
  const deleted = { state: 'deleted', ...inFolderOf(run) } as const;
  return Promise.all([
    files.countDocuments(deleted, { hint: deletedIndex }),
    files.countDocuments({ ...deleted, restoredAs: { $gt: '' } }, { hint: deletedIndex }),
    files.countDocuments({ ...damagedFiles, ...anyTime, ...inFolderOf(run) }, { hint: damagedIndex }),
  ]);
}

export async function readRunRows(store: Store, search: RunSearch): Promise<RunRow[]> {
  const { id, producer, name, prefix, since, within: scope = {}, before, limit } = search;
  const conditions: Filter<FileDoc>[] = [
    { run: true, _id: id, producer, filename: name && listNameOf(name) },
    withPrefix(prefix),
    within(scope),
  ];
  if (since) conditions.push({ 'manifest.mtime': { $gte: since } });
  if (before) {
    const [timestamp, last] = before;
    conditions.push({
      timestamp: { $lte: timestamp },
      $or: [{ timestamp: { $lt: timestamp } }, { _id: { $lt: last } }],
    });
  }
  const hint = id ? idIndex : name ? filenameIndex : runIndex;
  const lists = await store[core].files
    .find({ $and: conditions }, { sort: { timestamp: -1, _id: -1 }, limit, hint })
    .toArray();
  const notes = await store[core].runs.find({ _id: { $in: lists.map(({ _id }) => _id) } }).toArray();
  const rows: RunRow[] = [];
  for (const list of lists) {
    rows.push({
      head: headOf(list),
      info: infoOf(store, list),
      layout: layoutOf(list),
      faults: await countFaults(store, runKeyOf(list)),
      deliveredTo: notes.find(({ _id }) => _id === list._id)?.deliveredTo ?? [],
    });
  }
  return rows;
}

export async function readRunCheck(store: Store, id: string, basis: string): Promise<RunCheck | undefined> {
  return (await store[core].runs.findOne({ _id: id, 'check.basis': basis }))?.check;
}

/** Without a basis, it only voids the earlier one. */
export async function saveRunCheck(store: Store, id: string, check: RunCheck, basis = ''): Promise<void> {
  const update = { $set: { check: { ...check, basis } } };
  await store[core].runs.updateOne({ _id: id }, update, { upsert: true, ...store.lazily });
}

type Place = Pick<Delivery, 'target' | 'path'>;

/** For the versions of a run, before anything in the place changes. */
export async function withdrawDeliveries(store: Store, ids: string[], place: Place): Promise<void> {
  await store[core].runs.updateMany({ _id: { $in: ids } }, { $pull: { deliveredTo: place } });
}

/** The first delivery to a place stands. */
export async function noteDelivery(store: Store, id: string, { target, path }: Place): Promise<void> {
  const { runs } = store[core];
  await runs.updateOne({ _id: id }, { $set: {} }, { upsert: true });
  await runs.updateOne(
    { _id: id, deliveredTo: { $not: { $elemMatch: { target, path } } } },
    { $push: { deliveredTo: { target, path, node: store.name, at: store.now.toISOString() } } },
  );
}
