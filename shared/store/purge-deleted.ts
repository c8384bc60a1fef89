import { groupBy, idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { unlessAway } from '../blobs/watched-place.ts';
import { countBytes, locatedFields } from './bytes.ts';
import { core } from './collections.ts';
import type { FragmentDoc } from './documents.ts';
import { groupUpdates } from './file-docs.ts';
import { fileIdIn, keysOfFiles } from './keys.ts';
import { confirmPlace, mongoBlobs, mongoPlace, openPlace } from './places.ts';
import { idIndex, inTrash } from './setup.ts';
import type { Store } from './store.ts';
import { later } from './store.ts';

/** For bytes that were written while the tombstone arrived. */
export async function purgeAgain(store: Store, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  await store[core].files.updateMany(
    { _id: { $in: ids }, state: 'deleted', keptUntil: { $exists: false } },
    { $currentDate: { purgeAt: true } },
    { hint: idIndex },
  );
}

// A writer that is killed between its write and its look at the tombstone cannot call purgeAgain,
// so each tombstone is visited again at these ages.
const revisitsMs = [5000, 10 * limits.requestMs];

/** Removes the blobs that these records name in folders and buckets. Resolves with the files that have to wait. */
async function removeOutside(
  store: Store,
  records: Pick<FragmentDoc, '_id' | 'blob' | 'movedFrom'>[],
): Promise<string[]> {
  const refs = records.flatMap(({ _id, blob, movedFrom }) =>
    [blob, movedFrom].flatMap((ref) => (ref && ref.place !== mongoPlace ? [{ ...ref, id: fileIdIn(_id) }] : [])),
  );
  const waiting: string[] = [];
  for (const [placeId, group] of groupBy(refs, ({ place }) => place)) {
    const remove = async (): Promise<true> => {
      const place = await openPlace(store, placeId);
      await place?.blobs.remove([...new Set(group.map(({ key }) => key))]);
      // Under an empty mount point, every removal succeeds.
      if (place) await confirmPlace(store, place);
      return true;
    };
    if (!(await unlessAway(remove()))) waiting.push(...idsOf(group));
  }
  return waiting;
}

/** Removes one page of deleted files' bytes. A record stays until the blob that it names is gone. True if more are left. */
export async function purge(store: Store): Promise<boolean> {
  // The first release, if it has had the store meanwhile, takes off `purgeAt` and leaves `keptUntil`.
  const due = { $or: [{ purgeAt: { $lte: store.now } }, { keptUntil: { ...inTrash.keptUntil, $lte: store.now } }] };
  const options = { limit: limits.filePage, projection: { deletedAt: 1, keptUntil: 1 } };
  const files = await store[core].files.find(due, options).toArray();
  if (files.length === 0) return false;
  const kept = files.filter(({ keptUntil }) => keptUntil).map(({ _id }) => _id);
  if (kept.length > 0) {
    // A step of its own, since a restore may have put the date off meanwhile.
    await store[core].files.updateMany({ _id: { $in: kept }, ...due }, { $unset: { keptUntil: 1 } }, { hint: idIndex });
    return true;
  }
  const { fragments, blobs } = store[core];
  const filter = { _id: keysOfFiles(files.map((file) => file._id)) };
  const projection = { ...locatedFields, movedFrom: 1 };
  const records = await fragments.find(filter, { limit: limits.page, projection }).toArray();
  const waiting = await removeOutside(store, records);
  if (waiting.length > 0) {
    const $set = { purgeAt: later(store, limits.backoffMaxMs) };
    await store[core].files.updateMany({ _id: { $in: waiting } }, { $set }, { hint: idIndex, ...store.lazily });
    return true;
  }
  if (records.length > 0) await fragments.deleteMany({ _id: { $in: records.map((record) => record._id) } });
  await countBytes(store, records, -1);
  if (records.length === limits.page) return true;
  const inMongo = await blobs.find(filter, { limit: limits.page, projection: { _id: 1 } }).toArray();
  if (inMongo.length > 0) await mongoBlobs(store).remove(inMongo.map((blob) => blob._id));
  if (inMongo.length === limits.page) return true;
  const revisits = files.map(({ _id, deletedAt = store.now }) => {
    const wait = revisitsMs.find((ms) => deletedAt > later(store, -ms));
    const update = wait
      ? { $set: { purgeAt: new Date(deletedAt.getTime() + wait) } }
      : { $unset: { purgeAt: 1 as const } };
    return { id: _id, update };
  });
  await store[core].files.bulkWrite(groupUpdates(revisits, due), { ordered: false, ...store.lazily });
  return files.length === limits.filePage;
}
