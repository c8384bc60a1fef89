import { limits } from '../base/limits.ts';
import type { FileMention, Status } from '../protocol/status.ts';
import { missingFiles } from './behind.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { mentionOf } from './file-docs.ts';
import { listRecords } from './read-fragments.ts';
import { anyName, damagedFiles, damagedIndex, missingIndex } from './setup.ts';
import type { Store } from './store.ts';
import { later, majorityOf } from './store.ts';

/** Among the oldest unfinished files, the uploads that nobody is adding to. */
async function readIdleUploads(store: Store, limit: number): Promise<FileMention[]> {
  const oldest = await store[core].files.find({ state: 'receiving' }, { sort: { at: 1 }, limit }).toArray();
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

/** Files that were complete here once, or whose fragments are all here and do not match their manifest. */
async function findDamaged({ [core]: { files } }: Store, limit: number): Promise<FileDoc[]> {
  const among = [{ $match: { state: 'receiving' } }, { $sort: { at: 1 } }, { $limit: limits.scrapeDocuments }];
  const mismatched = [...among, { $match: { mismatch: true, storedAt: { $exists: false } } }, { $limit: limit }];
  const found = await Promise.all([
    files.find(damagedFiles, { hint: damagedIndex, limit }).toArray(),
    files.aggregate<FileDoc>(mismatched).toArray(),
  ]);
  return found.flat().slice(0, limit);
}

/** A file that is missing is usual for a moment. It is not if this store was new when it heard of it. */
async function readRefill({ [core]: { files }, peers, now }: Store, limit?: number): Promise<Status['refill']> {
  const missing = missingFiles(peers);
  const usualAfter = Math.max(
    now.getTime() - limits.overdueMs,
    ...peers.map(({ comparedAt }) => comparedAt?.getTime() ?? 0),
  );
  const filesLeft = await files.countDocuments({ state: 'receiving' }, { limit });
  const counted = await files.countDocuments(missing, { hint: missingIndex, limit: limits.scrapeDocuments });
  return {
    filesLeft,
    // Among so many, the uploads make no difference.
    filesMissing: counted < limits.scrapeDocuments ? counted : filesLeft,
    overdue: (await files.findOne({ ...missing, at: { $lte: new Date(usualAfter) } }, { hint: missingIndex })) !== null,
  };
}

/** What /status says of this store's files. Counts stop at `countLimit`. */
export async function readFileProblems(
  store: Store,
  countLimit?: number,
): Promise<Pick<Status, 'refill' | 'filesShortOfCopies' | 'idleUploads' | 'damaged' | 'conflicts'>> {
  const { files } = store[core];
  const limit = Math.min(limits.listedProblems, limits.scrapeDocuments);
  const [refill, filesShortOfCopies, idleUploads, damaged, conflicting] = await Promise.all([
    readRefill(store, countLimit),
    files.countDocuments({ copies: { $lt: majorityOf(store) } }, { limit: countLimit }),
    readIdleUploads(store, limit),
    findDamaged(store, limit),
    files.find({ conflicts: anyName }, { limit }).toArray(),
  ]);
  const conflicts = conflicting.map((file) => ({ ...mentionOf(file), peers: file.conflicts ?? [] }));
  return { refill, filesShortOfCopies, idleUploads, damaged: damaged.map(mentionOf), conflicts };
}
