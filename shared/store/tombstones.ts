import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { type FileHead, fileId } from '../protocol/file.ts';
import { findFiles, openFiles } from './file-docs.ts';
import { keysOfFiles } from './keys.ts';
import { turnAfter } from './pending-events.ts';
import { idIndex } from './setup.ts';
import { later, peerNames, type Store } from './store.ts';

export function deletedError(): DropmeshError {
  return new DropmeshError('deleted', 'this file was deleted');
}

export function checkDeletionAllowed(store: Store): void {
  if (store.noDelete) throw new DropmeshError('forbidden', `node ${store.name} runs with --no-delete`);
}

/** Writes tombstones, and returns how many are new. Ticks remove the bytes and tell the peers. */
export async function bury(store: Store, heads: FileHead[], reason?: 'unfinished' | 'expired'): Promise<number> {
  if (store.noDelete || heads.length === 0) return 0;
  const claims = heads.map((head) => ({ id: fileId(head), head }));
  const ids = claims.map(({ id }) => id);
  await openFiles(store, claims, await findFiles(store, ids));
  const { now } = store;
  const { modifiedCount } = await store.files.updateMany(
    {
      _id: { $in: ids },
      state: { $ne: 'deleted' },
      ...(reason === 'unfinished' && { storedAt: { $exists: false } }),
    },
    {
      $set: {
        state: 'deleted',
        deletedAt: now,
        at: now,
        purgeAt: now,
        unloggedDeletion: true,
        pending: peerNames(store),
        // Nobody has heard of an upload that is withdrawn. A file expires on all nodes at about the same time.
        unindexAt: reason === 'unfinished' ? undefined : turnAfter(store, reason ? 0 : limits.eventTakeoverMs),
      },
      $unset: { holders: 1, copies: 1, damaged: 1, mismatch: 1, conflicts: 1, present: 1, unhashed: 1, hashing: 1 },
    },
  );
  return modifiedCount;
}

/** For bytes that were written while the tombstone arrived. */
export async function purgeAgain(store: Store, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  await store.files.updateMany(
    { _id: { $in: ids }, state: 'deleted' },
    { $currentDate: { purgeAt: true } },
    { hint: idIndex },
  );
}

// A writer that is killed between its write and its look at the tombstone cannot call purgeAgain,
// so each tombstone is visited again at these ages.
const revisitsMs = [5000, 10 * limits.requestMs];

/** Removes one page of what lies under tombstones: records first, so that none ever points at nothing. */
export async function purge(store: Store): Promise<{ more: boolean }> {
  const due = { purgeAt: { $lte: store.now } };
  const files = await store.files.find(due, { limit: limits.filePage, projection: { deletedAt: 1 } }).toArray();
  if (files.length === 0) return { more: false };
  for (const name of [store.fragments.collectionName, store.blobs.collectionName]) {
    const collection = store.db.collection<{ _id: string }>(name);
    const filter = { _id: keysOfFiles(files.map((file) => file._id)) };
    const docs = await collection.find(filter, { limit: limits.page, projection: { _id: 1 } }).toArray();
    if (docs.length > 0) await collection.deleteMany({ _id: { $in: docs.map((doc) => doc._id) } });
    if (docs.length === limits.page) return { more: true };
  }
  const revisits = files.map(({ _id, deletedAt = store.now }) => {
    const wait = revisitsMs.find((ms) => deletedAt > later(store, -ms));
    const update = wait
      ? { $set: { purgeAt: new Date(deletedAt.getTime() + wait) } }
      : { $unset: { purgeAt: 1 as const } };
    return { updateOne: { filter: { _id, ...due }, update } };
  });
  await store.files.bulkWrite(revisits, { ordered: false, ...store.lazily });
  return { more: files.length === limits.filePage };
}
