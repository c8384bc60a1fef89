import { limits } from '../base/limits.ts';
import { core } from './collections.ts';
import { keysOfFiles } from './keys.ts';
import { idIndex } from './setup.ts';
import type { Store } from './store.ts';
import { later } from './store.ts';

/** For bytes that were written while the tombstone arrived. */
export async function purgeAgain(store: Store, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  await store[core].files.updateMany(
    { _id: { $in: ids }, state: 'deleted' },
    { $currentDate: { purgeAt: true } },
    { hint: idIndex },
  );
}

// A writer that is killed between its write and its look at the tombstone cannot call purgeAgain,
// so each tombstone is visited again at these ages.
const revisitsMs = [5000, 10 * limits.requestMs];

/** Removes one page of deleted files' fragments: records first, so that none points at nothing. True if more are left. */
export async function purge(store: Store): Promise<boolean> {
  const due = { purgeAt: { $lte: store.now } };
  const files = await store[core].files.find(due, { limit: limits.filePage, projection: { deletedAt: 1 } }).toArray();
  if (files.length === 0) return false;
  for (const name of [store[core].fragments.collectionName, store[core].blobs.collectionName]) {
    const collection = store[core].db.collection<{ _id: string }>(name);
    const filter = { _id: keysOfFiles(files.map((file) => file._id)) };
    const docs = await collection.find(filter, { limit: limits.page, projection: { _id: 1 } }).toArray();
    if (docs.length > 0) await collection.deleteMany({ _id: { $in: docs.map((doc) => doc._id) } });
    if (docs.length === limits.page) return true;
  }
  const revisits = files.map(({ _id, deletedAt = store.now }) => {
    const wait = revisitsMs.find((ms) => deletedAt > later(store, -ms));
    const update = wait
      ? { $set: { purgeAt: new Date(deletedAt.getTime() + wait) } }
      : { $unset: { purgeAt: 1 as const } };
    return { updateOne: { filter: { _id, ...due }, update } };
  });
  await store[core].files.bulkWrite(revisits, { ordered: false, ...store.lazily });
  return files.length === limits.filePage;
}
