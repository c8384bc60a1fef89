import type { Document, Filter } from 'mongodb';
import { limits } from '../base/limits.ts';
import { inScope, type KeyScope } from '../protocol/scope.ts';
import type { FileMention, Progress, Status } from '../protocol/status.ts';
import { missingFiles } from './behind.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { findFiles, mentionOf } from './file-docs.ts';
import { keysBetween } from './keys.ts';
import { listRecords } from './read-fragments.ts';
import { within } from './select.ts';
import { anyName, anyTime, damagedFiles, damagedIndex, missingIndex, pendingIndex } from './setup.ts';
import { later, majorityOf, type Store } from './store.ts';

/** Among the oldest unfinished files, the uploads that nobody is adding to. */
async function readIdleUploads(store: Store, own: Filter<FileDoc>, limit: number): Promise<FileMention[]> {
  const oldest = await store[core].files.find({ state: 'receiving', ...own }, { sort: { at: 1 }, limit }).toArray();
  const quietSince = later(store, -limits.idleUploadMs);
  const idleUploads: FileMention[] = [];
  const isElsewhere = ({ holders }: FileDoc): boolean =>
    store.peers.some(({ storeId }) => holders?.includes(storeId ?? ''));
  for (const file of oldest.filter((file) => !file.storedAt && file.at < quietSince && !isElsewhere(file))) {
    // Ticks keep `present` at the end of the fragments that arrived in order, where a live upload grows.
    const records = await listRecords(store, file._id, Math.max((file.present ?? 0) - 1, 0), limits.listedProblems);
    if (records.every((record) => record.creationDate < quietSince)) idleUploads.push(mentionOf(file));
  }
  return idleUploads;
}

/** A damaged file keeps its place in time, so it comes before the uploads and the refill of today. */
function oldestUnfinished(): Document[] {
  return [{ $match: { state: 'receiving' } }, { $sort: { at: 1 } }, { $limit: limits.scrapeDocuments }];
}

/** Files that were complete here once, or whose fragments are all here and do not match their manifest. */
async function findDamaged({ [core]: { files } }: Store, own: Filter<FileDoc>, limit: number): Promise<FileDoc[]> {
  const mismatch = { $match: { mismatch: true, storedAt: { $exists: false }, ...own } };
  const mismatched = [...oldestUnfinished(), mismatch, { $limit: limit }];
  const found = await Promise.all([
    files.find({ ...damagedFiles, ...anyTime, ...own }, { hint: damagedIndex, limit }).toArray(),
    files.aggregate<FileDoc>(mismatched).toArray(),
  ]);
  return found.flat().slice(0, limit);
}

/** A file that is missing is usual for a moment. It is not if this store was new when it heard of it. */
async function readRefill(
  { [core]: { files }, peers, now }: Store,
  own: Filter<FileDoc>,
  limit?: number,
): Promise<Status['refill']> {
  const missing = { ...missingFiles(peers), ...own };
  const usualAfter = Math.max(
    now.getTime() - limits.overdueMs,
    ...peers.map(({ comparedAt }) => comparedAt?.getTime() ?? 0),
  );
  const filesLeft = await files.countDocuments({ state: 'receiving', ...own }, { limit });
  const counted = await files.countDocuments(missing, { hint: missingIndex, limit: limits.scrapeDocuments });
  return {
    filesLeft,
    // Among so many, the uploads make no difference.
    filesMissing: counted < limits.scrapeDocuments ? counted : filesLeft,
    overdue: (await files.findOne({ ...missing, at: { $lte: new Date(usualAfter) } }, { hint: missingIndex })) !== null,
  };
}

/** What /status says of this store's files. The count of the unfinished ones stops at `countLimit`. */
export async function readFileProblems(
  store: Store,
  scope: KeyScope,
  countLimit?: number,
): Promise<Pick<Status, 'refill' | 'filesShortOfCopies' | 'idleUploads' | 'damaged' | 'conflicts'>> {
  const { files } = store[core];
  const limit = Math.min(limits.listedProblems, limits.scrapeDocuments);
  const own = within(scope);
  const [refill, filesShortOfCopies, idleUploads, damaged, conflicting] = await Promise.all([
    readRefill(store, own, countLimit),
    files.countDocuments({ copies: { $lt: majorityOf(store) }, ...own }, { limit: limits.counted }),
    readIdleUploads(store, own, limit),
    findDamaged(store, own, limit),
    files.find({ conflicts: anyName, ...own }, { limit }).toArray(),
  ]);
  const conflicts = conflicting.map((file) => ({ ...mentionOf(file), peers: file.conflicts ?? [] }));
  return { refill, filesShortOfCopies, idleUploads, damaged: damaged.map(mentionOf), conflicts };
}

// Every query walks an index and stops at a limit, so a scrape costs no more however much is stored.
const timeoutMS = limits.probeMs;

/** What the gauges show beside the counts of /status. */
interface FileCounts {
  damaged: number;
  conflicting: number;
  oldestShort: Date | undefined;
}

/** Of the first matches only: an index in the order of time would slow every write, for the sake of a gauge. */
function oldestOf(filter: Document, field: string): Document[] {
  return [{ $match: filter }, { $limit: limits.scrapeDocuments }, { $group: { _id: null, oldest: { $min: field } } }];
}

export async function oldestInBacklog({ [core]: { fragments } }: Store, peer: string): Promise<Date | undefined> {
  const pipeline = oldestOf({ pending: peer }, '$creationDate');
  const [found] = await fragments.aggregate<{ oldest: Date }>(pipeline, { hint: pendingIndex, timeoutMS }).toArray();
  return found?.oldest;
}

export async function countFiles(store: Store): Promise<FileCounts> {
  const { files } = store[core];
  const isShort = { copies: { $lt: majorityOf(store) } };
  const isDamaged = { $or: [{ storedAt: { $exists: true } }, { mismatch: true }] };
  const damage = [...oldestUnfinished(), { $match: isDamaged }, { $count: 'count' }];
  const [conflicting, [short], [damaged]] = await Promise.all([
    files.countDocuments({ conflicts: anyName }, { limit: limits.scrapeKeys, timeoutMS }),
    files.aggregate<{ oldest: Date }>(oldestOf(isShort, '$at'), { timeoutMS }).toArray(),
    files.aggregate<{ count: number }>(damage, { timeoutMS }).toArray(),
  ]);
  return { conflicting, oldestShort: short?.oldest, damaged: damaged?.count ?? 0 };
}

async function countPresent(store: Store, file: FileDoc): Promise<number> {
  const { _id: id, state, total, storedAt, present = 0, damaged = [] } = file;
  if (state === 'deleted') return 0;
  if (storedAt) return total - damaged.length;
  // Ticks move `present` along, so only the newest part of a large upload is counted.
  const newest = { _id: keysBetween(id, present + 1, total) };
  return present + (await store[core].fragments.countDocuments(newest, { limit: limits.gapScan }));
}

/** Files that this node does not know are left out. */
export async function readProgress(store: Store, ids: string[], scope: KeyScope): Promise<Progress> {
  const progress: Progress = {};
  for (const [id, file] of await findFiles(store, ids))
    if (inScope(scope, file)) progress[id] = await countPresent(store, file);
  return progress;
}
