import { idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { Marks } from '../protocol/mesh-service.ts';
import type { KeyScope } from '../protocol/scope.ts';
import type { Amounts } from '../protocol/usage.ts';
import { auditDeletions } from './audit.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import type { FileMap } from './file-docs.ts';
import { findFiles, groupUpdates } from './file-docs.ts';
import { within } from './select.ts';
import { idIndex, inTrash, trashIndex } from './setup.ts';
import type { Store } from './store.ts';
import { peerNames } from './store.ts';

// The trash is the deleted files whose `keptUntil` is set. Whatever ends a file's time there only makes it due:
// `purge` takes the date off, and then the bytes.

const markNames = Object.keys(Marks.entries) as (keyof Marks)[];

export function marksOf(file: Marks): Marks | undefined {
  const names = markNames.filter((name) => file[name]);
  return names.length > 0 ? Object.fromEntries(names.map((name) => [name, file[name]])) : undefined;
}

export function markLetters(file: Marks): string {
  return markNames.map((name, i) => (file[name] ? 'bpaf'[i] : '')).join('');
}

export interface MarkNews {
  id: string;
  marks?: Marks;
  /** The peer that tells it, and until when that keeps the bytes. */
  peer?: string;
  keptUntil?: number;
}

function changesOf(store: Store, file: FileDoc, { marks = {}, peer, keptUntil = 0 }: MarkNews): Partial<FileDoc> {
  const isDeleted = file.state === 'deleted';
  const names = markNames.filter((name) => marks[name] && !file[name] && (isDeleted || name === 'restored'));
  const changes: Partial<FileDoc> = Object.fromEntries(names.map((name) => [name, marks[name]]));
  // A file counts as restored only once the new one has its copies.
  if (changes.purged || changes.restoredAs) Object.assign(changes, { purgeAt: store.now, pending: peerNames(store) });
  if (changes.restoredAs) Object.assign(changes, { restoredAt: store.now, unloggedRestore: true });
  if (changes.restored && !isDeleted) changes.unfinishedRestore = true;
  if (isDeleted && peer && keptUntil !== (file.keptBy?.[peer] ?? 0))
    changes.keptBy = { ...file.keptBy, [peer]: keptUntil };
  return changes;
}

/** Gives records the marks that they lack, in `files` too. Resolves with the ids of those that have changed. */
export async function addMarks(store: Store, files: FileMap, news: MarkNews[]): Promise<string[]> {
  const changed = news.flatMap((one) => {
    const file = files.get(one.id);
    const $set = file ? changesOf(store, file, one) : {};
    return file && Object.keys($set).length > 0 ? [{ ...one, file, $set }] : [];
  });
  if (changed.length === 0) return [];
  await auditDeletions(
    store,
    changed.map(({ id, file, $set }) => ({ id, head: file, deletedBy: $set.deletedBy })),
  );
  const updates = changed.map(({ id, peer = '', $set: { keptBy, ...rest } }) => {
    // Only this peer's date, since another's may be written at the same time.
    return { id, update: { $set: { ...rest, [`keptBy.${peer}`]: keptBy?.[peer] } } };
  });
  const isBookkeeping = changed.every(({ $set }) => Object.keys($set).join() === 'keptBy');
  await store[core].files.bulkWrite(groupUpdates(updates), { ordered: false, ...(isBookkeeping && store.lazily) });
  for (const { id, file, $set } of changed) files.set(id, { ...file, ...$set });
  return idsOf(changed);
}

export async function markFiles(store: Store, news: MarkNews[]): Promise<void> {
  await addMarks(store, await findFiles(store, idsOf(news)), news);
}

/** In this store alone. */
export async function dropFromTrash(store: Store, ids: string[]): Promise<void> {
  const update = { $set: { purgeAt: store.now, pending: peerNames(store) }, $unset: { keptUntil: 1 } } as const;
  await store[core].files.updateMany({ _id: { $in: ids }, ...inTrash }, update, { hint: idIndex });
}

/** Drops the oldest files, up to a page, that have so many bytes. Resolves with how much that was. */
export async function dropOldest(store: Store, wantedBytes: number): Promise<Amounts['trash']> {
  const options = {
    hint: trashIndex,
    sort: { keptUntil: 1 },
    limit: limits.page,
    projection: { manifest: 1 },
  } as const;
  const ids: string[] = [];
  let bytes = 0;
  for (const { _id, manifest } of await store[core].files.find(inTrash, options).toArray()) {
    if (bytes >= wantedBytes) break;
    ids.push(_id);
    bytes += manifest?.size ?? 0;
  }
  if (ids.length > 0) await dropFromTrash(store, ids);
  return { files: ids.length, bytes };
}

export async function sumTrash(store: Store, scope: KeyScope): Promise<Amounts['trash']> {
  const $group = { _id: null, files: { $sum: 1 }, bytes: { $sum: '$manifest.size' } };
  const pipeline = [{ $match: { ...inTrash, ...within(scope) } }, { $limit: limits.scrapeKeys }, { $group }];
  const [sums] = await store[core].files.aggregate<Amounts['trash']>(pipeline, { hint: trashIndex }).toArray();
  return { files: sums?.files ?? 0, bytes: sums?.bytes ?? 0 };
}
