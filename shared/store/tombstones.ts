import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { type FileHead, fileId } from '../protocol/file.ts';
import { core } from './collections.ts';
import { findFiles, openFiles } from './file-docs.ts';
import { turnAfter } from './pending-events.ts';
import { later, peerNames, type Store } from './store.ts';

export function deletedError(): DropmeshError {
  return new DropmeshError('deleted', 'this file was deleted');
}

export function checkDeletionAllowed(store: Store): void {
  if (store.noDelete) throw new DropmeshError('forbidden', `node ${store.name} runs with --no-delete`);
}

/** Writes tombstones, and returns how many are new. Ticks remove the bytes and tell the peers. */
export async function writeTombstones(
  store: Store,
  heads: FileHead[],
  reason?: 'unfinished' | 'expired',
): Promise<number> {
  if (store.noDelete || heads.length === 0) return 0;
  const arrivals = heads.map((head) => ({ id: fileId(head), head }));
  const ids = arrivals.map(({ id }) => id);
  await openFiles(store, arrivals, await findFiles(store, ids));
  const { now } = store;
  const { modifiedCount } = await store[core].files.updateMany(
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

/** Deletes one page of the complete files that were stored here longer ago than `retainMs`. */
export async function expire(store: Store, retainMs: number): Promise<boolean> {
  const filter = { state: 'complete', at: { $lt: later(store, -retainMs) } } as const;
  const files = await store[core].files.find(filter, { limit: limits.page }).toArray();
  return (await writeTombstones(store, files, 'expired')) === limits.page;
}

export async function hasDeletionSince(store: Store, producer: string, since: Date): Promise<boolean> {
  return (await store[core].files.findOne({ producer, state: 'deleted', at: { $gte: since } })) !== null;
}
