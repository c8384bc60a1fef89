import { limits } from '../base/limits.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { findFiles } from './file-docs.ts';
import type { FileRecord } from './files.ts';
import { recordOf } from './files.ts';
import { idIndex } from './setup.ts';
import type { Store } from './store.ts';
import { later, peerNames } from './store.ts';

// A pending event is a date on the file's record, which says when this node is to emit it. It is written together
// with the change that it tells of, so no crash parts the two.

const fieldOf = { index: 'indexAt', unindex: 'unindexAt' } as const;
export type EventType = keyof typeof fieldOf;
export const eventTypes = Object.keys(fieldOf) as EventType[];

/** The date at the node that has given the receipt or taken the deletion. It emits without asking its peers. */
const atOnce = new Date(0);

export interface FileEventState extends FileRecord {
  /** `own` is emitted at once, and `standby` only if no peer has. */
  event: 'not yet' | 'own' | 'standby' | 'emitted';
}

function stateOf(store: Store, type: EventType, file: FileDoc): FileEventState {
  const dueAt = file[fieldOf[type]]?.getTime();
  const hasHappened = type === 'index' ? file.storedAt && !file.unhashed : file.deletedAt;
  if (dueAt === undefined) return { ...recordOf(store, file), event: hasHappened ? 'emitted' : 'not yet' };
  return { ...recordOf(store, file), event: dueAt === atOnce.getTime() ? 'own' : 'standby' };
}

export async function readEventStates(store: Store, type: EventType, ids: string[]): Promise<FileEventState[]> {
  return [...(await findFiles(store, ids)).values()].map((file) => stateOf(store, type, file));
}

export async function findDueEvents(store: Store, type: EventType, limit: number): Promise<FileEventState[]> {
  const options = { sort: { [fieldOf[type]]: 1 }, limit, batchSize: limit + 1 } as const;
  const files = await store[core].files.find({ [fieldOf[type]]: { $lte: store.now } }, options).toArray();
  return files.map((file) => stateOf(store, type, file));
}

/** Nodes take turns in the order of their names, so that the later ones find the event sent. */
export function turnAfter(store: Store, ms: number): Date | undefined {
  const earlier = peerNames(store).filter((name) => name < store.name).length;
  return store.emits ? later(store, ms + earlier * limits.eventTurnMs) : undefined;
}

/** For events on standby: makes them this node's own, or has them wait. If the write is lost, they only come later. */
export async function rescheduleEvents(
  store: Store,
  type: EventType,
  ids: string[],
  when: 'at once' | 'later',
): Promise<void> {
  if (!store.emits || ids.length === 0) return;
  const filter = { _id: { $in: ids }, [fieldOf[type]]: { $gt: atOnce } };
  const $set = { [fieldOf[type]]: when === 'later' ? turnAfter(store, limits.eventTakeoverMs) : atOnce };
  await store[core].files.updateMany(filter, { $set }, { hint: idIndex, ...store.lazily });
}

/** For a run that is not complete yet. It is looked at less often as it ages. */
export async function postponeRunEvent(store: Store, { id, storedAt = store.now }: FileRecord): Promise<void> {
  const waitMs = Math.min(Math.abs(+store.now - +storedAt) / 2 + limits.backoffMinMs, limits.eventTakeoverMs);
  await store[core].files.updateOne({ _id: id }, { $set: { indexAt: later(store, waitMs) } }, store.lazily);
}

export async function clearEvents(store: Store, type: EventType, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  await store[core].files.updateMany(
    { _id: { $in: ids } },
    { $unset: { [fieldOf[type]]: 1 } },
    { hint: idIndex, ...store.lazily },
  );
}
