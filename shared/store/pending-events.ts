import { limits } from '../base/limits.ts';
import { idIndex } from './setup.ts';
import { later, peerNames, type Store } from './store.ts';

// A pending event is a mark on the file's record, written with the change that it tells of, so no crash parts the two.

export const markOf = { index: 'indexAt', unindex: 'unindexAt' } as const;
export type MarkType = keyof typeof markOf;

/** The mark of a node that has given the receipt or taken the deletion. It emits without asking its peers. */
export const claimed = new Date(0);

/** Nodes take turns in the order of their names, so that the later ones find the event sent. */
export function turnAfter(store: Store, ms: number): Date | undefined {
  const earlier = peerNames(store).filter((name) => name < store.name).length;
  return store.emits ? later(store, ms + earlier * limits.eventTurnMs) : undefined;
}

/** If this write is lost, the event only comes later. */
export async function claim(store: Store, type: MarkType, ids: string[]): Promise<void> {
  if (!store.emits || ids.length === 0) return;
  const filter = { _id: { $in: ids }, [markOf[type]]: { $gt: claimed } };
  await store.files.updateMany(filter, { $set: { [markOf[type]]: claimed } }, { hint: idIndex, ...store.lazily });
}
