import { idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Manifest, Restored } from '../protocol/file.ts';
import type { Part } from '../protocol/fragment.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { findFiles, manifestOf, openFiles } from './file-docs.ts';
import type { FileRecord } from './files.ts';
import { recordOf } from './files.ts';
import { findGaps } from './gaps.ts';
import { idIndex, unfinishedRestoreIndex } from './setup.ts';
import type { Store } from './store.ts';
import { later } from './store.ts';

/** A record as a restore sees it. */
export interface RestoreRecord extends Pick<FileDoc, 'state' | 'purged' | 'restoredAs' | 'restored'> {
  file: FileRecord;
  /** Absent for a bare file. */
  manifest: Manifest | undefined;
  /** Some store has had it whole, as far as this one knows. */
  wasStored: boolean;
}

export async function readRestoreRecords(store: Store, ids: string[]): Promise<Map<string, RestoreRecord>> {
  const recordFor = (doc: FileDoc): RestoreRecord => {
    const { state, purged, restoredAs, restored, storedAt, keptBy, holders } = doc;
    const wasStored = Boolean(storedAt ?? keptBy ?? restoredAs ?? holders?.length);
    return { state, purged, restoredAs, restored, wasStored, file: recordOf(store, doc), manifest: manifestOf(doc) };
  };
  return new Map([...(await findFiles(store, ids))].map(([id, doc]) => [id, recordFor(doc)]));
}

/** A page of the restored files that are whole here, and whose old files may still lack `restoredAs`. */
export async function readUnfinishedRestores(store: Store): Promise<{ id: string; from: string }[]> {
  const options = { hint: unfinishedRestoreIndex, limit: limits.page, projection: { restored: 1 } };
  const found = await store[core].files.find({ unfinishedRestore: true, state: 'complete' }, options).toArray();
  return found.flatMap(({ _id: id, restored }) => (restored ? { id, from: restored.from } : []));
}

export async function noteRestoresFinished(store: Store, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  const options = { hint: idIndex, ...store.lazily };
  await store[core].files.updateMany({ _id: { $in: ids } }, { $unset: { unfinishedRestore: 1 } }, options);
}

/** The record that a restored file starts with. */
export interface Claim extends Omit<Part, 'fragments'> {
  restored: Restored;
}

/**
 * Opens the new files, and keeps the old ones in the trash while they are read. Resolves with each new file's first
 * missing fragment, if it has one.
 */
export async function openRestores(store: Store, claims: Claim[]): Promise<Map<string, number | undefined>> {
  const until = later(store, limits.writeMs);
  const sources = {
    _id: { $in: claims.map(({ restored }) => restored.from) },
    keptUntil: { $lt: until },
    purged: { $exists: false },
    restoredAs: { $exists: false },
  };
  const update = { $set: { keptUntil: until, purgeAt: until } };
  await store[core].files.updateMany(sources, update, { hint: idIndex, ...store.lazily });
  const files = await openFiles(store, claims, await findFiles(store, idsOf(claims)));
  const gaps = await findGaps(store, [...files.values()], () => true);
  return new Map([...gaps].map(([id, { missing }]) => [id, missing[0]?.[0]]));
}
