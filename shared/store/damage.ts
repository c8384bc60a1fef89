import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { peerNames, type Store } from './store.ts';

/** Takes this copy out of receipts, tells the peers so, and leaves the indexes for a tick to fetch. */
export async function markDamaged(store: Store, id: string, indexes: number[]): Promise<void> {
  await store[core].files.updateOne(
    { _id: id, state: { $ne: 'deleted' } },
    { $set: { state: 'receiving', pending: peerNames(store) }, $addToSet: { damaged: { $each: indexes } } },
  );
}

export async function markMismatch(store: Store, file: FileDoc): Promise<void> {
  await store[core].files.updateOne(
    { _id: file._id, state: { $ne: 'deleted' }, 'manifest.digest': file.manifest?.digest },
    { $set: { state: 'receiving', mismatch: true, pending: peerNames(store) } },
  );
}

export async function correctSha256(store: Store, id: string, digest: string, sha256: string): Promise<void> {
  await store[core].files.updateOne({ _id: id, 'manifest.digest': digest }, { $set: { 'manifest.sha256': sha256 } });
}

/** After the bytes are back. The file is complete again only once its digest has been checked anew. */
export async function markMended(store: Store, id: string, indexes: number[], unproven?: true): Promise<void> {
  await store[core].files.updateOne(
    { _id: id, state: { $ne: 'deleted' } },
    { $set: { state: 'receiving', unproven }, $pullAll: { damaged: indexes }, $unset: { mismatch: true } },
  );
}
