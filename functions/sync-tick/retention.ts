import { limits } from '../../shared/base/limits.ts';
import { later, type Store } from '../../shared/store/store.ts';
import { bury } from '../../shared/store/tombstones.ts';

/** Deletes one page of the complete files that were stored here longer ago than `retainMs`. */
export async function expire(store: Store, retainMs: number): Promise<boolean> {
  const filter = { state: 'complete', at: { $lt: later(store, -retainMs) } } as const;
  const files = await store.files.find(filter, { limit: limits.page }).toArray();
  return (await bury(store, files, 'expired')) === limits.page;
}
