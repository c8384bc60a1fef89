import type { Filter, Hint } from 'mongodb';
import * as v from 'valibot';
import { allFinished } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { decodeCursor, pageOf } from '../base/paging.ts';
import { spellingsOf } from '../base/text.ts';
import { epochMs } from '../base/values.ts';
import { FileId, type FileKey } from '../protocol/file.ts';
import type { FilesPage } from '../protocol/listings.ts';
import type { FilesQuery } from '../protocol/queries.ts';
import type { KeyScope } from '../protocol/scope.ts';
import type { FileMention } from '../protocol/status.ts';
import { missingFiles } from './behind.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { infoOf, mentionOf } from './file-docs.ts';
import type { FileRecord } from './files.ts';
import { recordOf } from './files.ts';
import { anyTime, damagedFiles, damagedIndex, filenameIndex, inTrash, plainFiles, trashIndex } from './setup.ts';
import type { Peer, Store } from './store.ts';

function literally(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

export function withPrefix(prefix: string | undefined): Filter<FileDoc> {
  return prefix ? { filename: { $regex: `^${literally(prefix)}` } } : {};
}

export function within({ producers, prefix }: KeyScope): Filter<FileDoc> {
  return { ...(producers && { producer: { $in: producers } }), ...withPrefix(prefix) };
}

/** Among the files that this store has ever completed. The times are of when it did. */
export interface FileSelection {
  producer?: string;
  prefix?: string;
  since?: number;
  until?: number;
  /** A task leaves out what has come after its start. */
  startedAt: Date | undefined;
  withDeleted?: boolean;
  withRunLists?: boolean;
  /** The unfinished files and the trash too, and none that is too small to have a blob. */
  withBlobs?: boolean;
}

export function filterOf({
  producer,
  prefix,
  since,
  until,
  startedAt,
  withDeleted,
  withRunLists,
  withBlobs,
}: FileSelection): Filter<FileDoc> {
  // Without a time, since an upload's changes as it completes.
  if (withBlobs)
    return { $or: [{ state: { $ne: 'deleted' } }, inTrash], 'manifest.size': { $not: { $lte: limits.inlineBytes } } };
  const states: Filter<FileDoc>[] = [
    { state: 'complete' },
    damagedFiles,
    ...(withDeleted ? [{ state: 'deleted' } as const] : []),
  ];
  const at = { $gte: new Date(since ?? 0), $lt: until === undefined ? undefined : new Date(until), $lte: startedAt };
  return { $or: states, ...(!withRunLists && plainFiles), ...withPrefix(prefix), producer, at };
}

/** How many there are for each first digit of the id. */
export function countSelected(store: Store, selection: FileSelection): Promise<{ digit: string; total: number }[]> {
  const $group = { _id: { $substrBytes: ['$_id', 0, 1] }, total: { $sum: 1 } };
  const pipeline = [{ $match: filterOf(selection) }, { $group }, { $sort: { _id: 1 } }, { $set: { digit: '$_id' } }];
  return store[core].files.aggregate<{ digit: string; total: number }>(pipeline).toArray();
}

/** One page, in order of id. */
export async function listSelected(
  store: Store,
  selection: FileSelection,
  { after, before, limit }: { after: string; before?: string; limit: number },
): Promise<FileMention[]> {
  const options = { sort: { _id: 1 }, limit, projection: { producer: 1, filename: 1 } } as const;
  const filter = { ...filterOf(selection), _id: { $gt: after, $lt: before } };
  return (await store[core].files.find(filter, options).toArray()).map(mentionOf);
}

/** The name of a selected file that one of these peers holds, and this store has yet to fetch. */
export async function findMissing(
  store: Store,
  peers: Peer[],
  { producer, prefix, startedAt }: FileSelection,
): Promise<string | undefined> {
  const filter = { ...missingFiles(peers), ...plainFiles, ...withPrefix(prefix), producer, at: { $lte: startedAt } };
  return (await store[core].files.findOne(filter))?.filename;
}

async function hasVersion(store: Store, { producer, filename }: FileKey, filter: Filter<FileDoc>): Promise<boolean> {
  return (await store[core].files.findOne({ $and: [filter], producer, filename })) !== null;
}

function versionsThatAre(order: '$gt' | '$lt', { versionTime }: FileRecord): Filter<FileDoc> {
  return { $expr: { [order]: [{ $ifNull: ['$restored.timestamp', '$timestamp'] }, versionTime] } };
}

/** For files that this store has a record of. */
export async function haveNewerVersions(
  store: Store,
  files: FileRecord[],
  selection: FileSelection,
): Promise<boolean[]> {
  // Mostly no name has a second record, which one query shows for all.
  const names = [...new Set(files.map(({ filename }) => filename))];
  const options = { hint: filenameIndex, limit: names.length + 1 };
  const alone = (await store[core].files.countDocuments({ filename: { $in: names } }, options)) === names.length;
  return allFinished(
    files.map(
      async (file) => !alone && hasVersion(store, file, { ...filterOf(selection), ...versionsThatAre('$gt', file) }),
    ),
  );
}

/** For each name that has them: its newest version that is stored here, and its newest upload that is not. */
export async function readNewest(
  store: Store,
  { producer, filenames, timestamp }: { producer: string; filenames: string[]; timestamp?: number },
): Promise<Record<'stored' | 'unfinished', FileRecord[]>> {
  const $match = { filename: { $in: filenames }, producer, timestamp, state: { $ne: 'deleted' } };
  const $set = { version: { $ifNull: ['$restored.timestamp', '$timestamp'] } };
  const $group = { _id: ['$filename', { $type: '$storedAt' }], file: { $first: '$$ROOT' } };
  const found = await store[core].files
    .aggregate<{ file: FileDoc }>([{ $match }, { $set }, { $sort: { version: -1 } }, { $group }], {
      hint: filenameIndex,
    })
    .toArray();
  const files = found.map(({ file }) => recordOf(store, file));
  return { stored: files.filter(({ storedAt }) => storedAt), unfinished: files.filter(({ storedAt }) => !storedAt) };
}

export function hasOlderVersionWith(store: Store, file: FileRecord, sha256: string): Promise<boolean> {
  return hasVersion(store, file, { 'manifest.sha256': sha256, ...versionsThatAre('$lt', file) });
}

/** Whether a version with other bytes has the same size, and this mtime. */
export function hasLookalike(store: Store, file: FileRecord, mtime: number): Promise<boolean> {
  const { size, digest } = file.manifest ?? {};
  return hasVersion(store, file, {
    'manifest.size': size,
    'manifest.mtime': mtime,
    'manifest.digest': { $ne: digest },
  });
}

/** One page of this store's files, and of those that it lacks and `holders` have. A damaged copy counts as complete. */
export async function listFiles(
  store: Store,
  { producer, filename, prefix, q, since, state, restorable, limit, cursor, within: scope = {} }: FilesQuery,
  holders: Peer[] = [],
): Promise<FilesPage> {
  const conditions: Filter<FileDoc>[] = [{ producer, filename, ...plainFiles }, withPrefix(prefix), within(scope)];
  if (q)
    conditions.push({ $or: spellingsOf(q).map((text) => ({ filename: { $regex: literally(text), $options: 'i' } })) });
  if (since) conditions.push({ at: { $gte: new Date(since) } });
  if (cursor) {
    const [time, id] = decodeCursor(v.strictTuple([epochMs, FileId]), cursor);
    const at = new Date(time);
    conditions.push({ at: { $lte: at } }, { $or: [{ at: { $lt: at } }, { _id: { $lt: id } }] });
  }
  const find = (kind: Filter<FileDoc>, hint?: Hint): Promise<FileDoc[]> =>
    store[core].files
      .find({ $and: [kind, ...conditions] }, { sort: { at: -1, _id: -1 }, limit: limit + 1, hint })
      .toArray();
  // One after the other, and the damaged ones twice: a file that is damaged or repaired meanwhile is still seen.
  const damaged = async (): Promise<FileDoc[]> =>
    state === 'complete' ? find({ ...damagedFiles, ...anyTime }, damagedIndex) : [];
  const elsewhere = holders.length > 0 && state === 'complete' ? await find(missingFiles(holders)) : [];
  // The trash is small beside the tombstones of all time.
  const inState = (): Promise<FileDoc[]> =>
    restorable === 'true' ? find({ state, ...inTrash }, trashIndex) : find({ state });
  const all = [elsewhere, await damaged(), await inState(), await damaged()].flat();
  const found = [...new Map(all.map((file) => [file._id, file])).values()].sort(
    (a, b) => b.at.getTime() - a.at.getTime() || (a._id < b._id ? 1 : -1),
  );
  const { items, next } = pageOf(found, limit, ({ at, _id }) => [at.getTime(), _id]);
  const files = items.map((file) => infoOf(store, file));
  return { files: restorable === 'true' ? files.filter(({ restorableUntil }) => restorableUntil) : files, next };
}
