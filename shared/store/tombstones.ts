import { groupBy, idsOf } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { Actor, Deleter } from '../protocol/audit.ts';
import { type FileHead, fileId } from '../protocol/file.ts';
import { auditDeletions } from './audit.ts';
import { core } from './collections.ts';
import { findFiles, openFiles } from './file-docs.ts';
import { turnAfter } from './pending-events.ts';
import { idIndex } from './setup.ts';
import { later, peerNames, type Store } from './store.ts';

export function deletedError(): DropmeshError {
  return new DropmeshError('deleted', 'this file was deleted');
}

export function checkDeletionAllowed(store: Store): void {
  if (store.noDelete) throw new DropmeshError('forbidden', `node ${store.name} runs with --no-delete`);
}

export interface Deletion {
  head: FileHead;
  /** Unknown if the news comes from a node of the first release, or with the refusal of a fragment. */
  deletedBy?: Deleter;
}

export function deleterOf({ name: node, now }: Store, actor: Actor): Deleter {
  return { ...actor, node, at: now.getTime() };
}

/** Writes tombstones, and returns how many are new. Ticks tell the peers, and remove the bytes when they are due. */
export async function writeTombstones(
  store: Store,
  deletions: Deletion[],
  reason?: 'unfinished' | 'expired',
): Promise<number> {
  if (store.noDelete || deletions.length === 0) return 0;
  const arrivals = deletions.map((deletion) => ({ ...deletion, id: fileId(deletion.head) }));
  const files = await openFiles(store, arrivals, await findFiles(store, idsOf(arrivals)));
  // First, so that the journal has them with the tombstones.
  await auditDeletions(
    store,
    arrivals.filter(({ id }) => files.get(id)?.state !== 'deleted'),
  );
  const { now } = store;
  // Only a copy that has been whole can give the file back.
  const keptUntil = { $cond: [{ $and: [store.trashMs > 0, '$storedAt'] }, later(store, store.trashMs), '$$REMOVE'] };
  const $set = {
    state: 'deleted',
    deletedAt: now,
    at: now,
    keptUntil,
    purgeAt: { $ifNull: [keptUntil, now] },
    unloggedDeletion: true,
    pending: { $literal: peerNames(store) },
    // Nobody has heard of an upload that is withdrawn. A file expires on all nodes at about the same time.
    unindexAt: reason === 'unfinished' ? undefined : turnAfter(store, reason ? 0 : limits.eventTakeoverMs),
  };
  const work = ['unhashed', 'hashing', 'unfinishedRestore'];
  const $unset = ['holders', 'copies', 'damaged', 'mismatch', 'conflicts', 'present', ...work];
  const alive = {
    state: { $ne: 'deleted' },
    ...(reason === 'unfinished' && { storedAt: { $exists: false } }),
  } as const;
  const operations = [...groupBy(arrivals, ({ deletedBy }) => JSON.stringify(deletedBy)).values()].map((group) => {
    const { deletedBy } = group[0];
    const update = [{ $set: { ...$set, deletedBy: deletedBy && { $literal: deletedBy } } }, { $unset }];
    return { updateMany: { filter: { _id: { $in: idsOf(group) }, ...alive }, update, hint: idIndex } };
  });
  return (await store[core].files.bulkWrite(operations, { ordered: false })).modifiedCount;
}

export async function hasDeletionSince(store: Store, producer: string, since: Date): Promise<boolean> {
  return (await store[core].files.findOne({ producer, state: 'deleted', at: { $gte: since } })) !== null;
}
