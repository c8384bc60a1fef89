import type { FileState } from '../protocol/file.ts';
import { core } from './collections.ts';
import { idIndex } from './setup.ts';
import type { Store } from './store.ts';

export interface News {
  /** storeIds that were seen to hold the files whole, and ones seen not to. */
  holding?: string[];
  lacking?: string[];
  /** Peers that now know our state of the files. */
  told?: string[];
}

/** Applies only while the files are in `state`, so that telling a peer of an older state does not count for a newer one. */
export async function recordNews(store: Store, ids: string[], state: FileState, news: News): Promise<void> {
  if (ids.length === 0) return;
  const { holding = [], lacking = [], told = [] } = news;
  const filter = { _id: { $in: ids }, state };
  const options = { hint: idIndex, ...store.lazily };
  if (state !== 'complete') {
    await store[core].files.updateMany(filter, { $pullAll: { pending: told } }, options);
    return;
  }
  const holders = { $setDifference: [{ $setUnion: ['$holders', holding] }, [...lacking, store.storeId]] };
  const pending = { $setDifference: ['$pending', told] };
  const $set = { holders, copies: { $add: [{ $size: holders }, 1] }, pending, notBefore: '$$REMOVE' };
  await store[core].files.updateMany(filter, [{ $set }], options);
}

/** For files that this store has never completed: whether a peer's store holds them whole. */
export async function recordElsewhere(store: Store, ids: string[], storeId: string, holds: boolean): Promise<void> {
  if (ids.length === 0) return;
  const update = holds ? { $addToSet: { holders: storeId } } : { $pull: { holders: storeId } };
  const filter = { _id: { $in: ids }, state: 'receiving', storedAt: { $exists: false } } as const;
  await store[core].files.updateMany(filter, update, { hint: idIndex, ...store.lazily });
}

export async function recordConflicts(store: Store, ids: string[], peer: string, exists: boolean): Promise<void> {
  if (ids.length === 0) return;
  const update = exists ? { $addToSet: { conflicts: peer } } : { $pull: { conflicts: peer } };
  await store[core].files.updateMany({ _id: { $in: ids }, state: { $ne: 'deleted' } }, update, store.lazily);
}
