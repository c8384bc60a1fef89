import { resumeHash } from '../../shared/base/resumable-hash.ts';
import { unpackIfIntact } from '../../shared/protocol/fragment.ts';
import { markDamaged } from '../../shared/store/damage.ts';
import { keysBetween } from '../../shared/store/keys.ts';
import { turnAfter } from '../../shared/store/pending-events.ts';
import { findRecords, withBytes } from '../../shared/store/read-fragments.ts';
import type { Store } from '../../shared/store/store.ts';

/** One step towards the sha256 of a file that came without a manifest. */
export async function hashBareFile(store: Store): Promise<boolean> {
  const file = await store.files.findOne({ unhashed: true, state: 'complete' }, { hint: { unhashed: 1 } });
  if (!file) return false;
  const { hash, resumed } = await resumeHash(file.hashing?.state);
  let next = (resumed && file.hashing?.next) || 1;
  const { records } = await findRecords(store, { filter: { _id: keysBetween(file._id, next, file.total) } });
  const fragments = await withBytes(store, records);
  for (let i = 0; i < Math.max(fragments.length, 1); i++, next++) {
    const fragment = fragments[i];
    const plain = fragment?.index === next && unpackIfIntact(file._id, fragment);
    if (!plain) return markDamaged(store, file._id, [next]).then(() => true);
    hash.update(plain);
  }
  await store.files.updateOne(
    { _id: file._id, unhashed: true },
    next > file.total
      ? {
          $set: { 'manifest.sha256': hash.digest(), indexAt: turnAfter(store, 0) },
          $unset: { unhashed: 1, hashing: 1 },
        }
      : { $set: { hashing: { next, state: Buffer.from(hash.save()) } } },
    store.lazily,
  );
  return true;
}
