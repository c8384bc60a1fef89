import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import type { FileRecord } from './files.ts';
import { recordOf } from './files.ts';
import { turnAfter } from './pending-events.ts';
import type { Store } from './store.ts';

/** A file that came without a manifest and still lacks its sha256, and how far the hashing has come. */
export async function findUnhashed(store: Store): Promise<(FileRecord & Pick<FileDoc, 'hashing'>) | null> {
  const file = await store[core].files.findOne({ unhashed: true, state: 'complete' }, { hint: { unhashed: 1 } });
  return file && { ...recordOf(store, file), hashing: file.hashing };
}

/** Takes how far the hashing has come, or the finished sha256. */
export async function saveHashing(store: Store, id: string, hashing: FileDoc['hashing'] | string): Promise<void> {
  const update =
    typeof hashing === 'string'
      ? ({
          $set: { 'manifest.sha256': hashing, indexAt: turnAfter(store, 0) },
          $unset: { unhashed: 1, hashing: 1 },
        } as const)
      : { $set: { hashing } };
  await store[core].files.updateOne({ _id: id, unhashed: true }, update, store.lazily);
}
