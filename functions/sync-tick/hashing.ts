import { FileHash } from '../../shared/files/file-hash.ts';
import { markDamaged } from '../../shared/store/damage.ts';
import { readFragments } from '../../shared/store/read-fragments.ts';
import type { Store } from '../../shared/store/store.ts';
import { findUnhashed, saveHashing } from '../../shared/store/unhashed.ts';

/** One step towards the sha256 of a file that came without a manifest. */
export async function hashBareFile(store: Store): Promise<boolean> {
  const file = await findUnhashed(store);
  if (!file) return false;
  const { id, total, hashing } = file;
  const hash = await FileHash.from(
    hashing && { next: hashing.next, offset: 0, hash: hashing.state },
    file.manifest?.size ?? Infinity,
  );
  const fragments = await readFragments(store, id, hash.next, total);
  if (!hash.addIfIntact(id, fragments)) return markDamaged(store, id, [hash.next]).then(() => true);
  await saveHashing(
    store,
    id,
    hash.next > total ? hash.sha256() : { next: hash.next, state: Buffer.from(hash.save().hash) },
  );
  return true;
}
