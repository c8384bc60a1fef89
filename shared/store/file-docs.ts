import type { AnyBulkWriteOperation, Filter, UpdateFilter } from 'mongodb';
import { groupBy, idsOf } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { insertNew } from '../base/mongo-insert.ts';
import { type FileHead, headOf, type Manifest } from '../protocol/file.ts';
import type { Part } from '../protocol/fragment.ts';
import type { FileInfo, Layout } from '../protocol/listings.ts';
import { isRunList } from '../protocol/runs.ts';
import type { FileMention } from '../protocol/status.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { keysOfFiles } from './keys.ts';
import { idIndex } from './setup.ts';
import type { Store } from './store.ts';
import { later } from './store.ts';

export type FileMap = Map<string, FileDoc>;

export async function findFiles(store: Store, ids: string[]): Promise<FileMap> {
  if (ids.length === 0) return new Map();
  const docs = await store[core].files.find({ _id: { $in: ids } }, { batchSize: ids.length + 1 }).toArray();
  return new Map(docs.map((doc) => [doc._id, doc]));
}

/** One operation for all the files that get the same update, which costs MongoDB far less than one for each. */
export function groupUpdates(
  updates: { id: string; update: UpdateFilter<FileDoc> }[],
  filter?: Filter<FileDoc>,
): AnyBulkWriteOperation<FileDoc>[] {
  return [...groupBy(updates, ({ update }) => JSON.stringify(update)).values()].map((group) => ({
    updateMany: { filter: { _id: { $in: idsOf(group) }, ...filter }, update: group[0].update, hint: idIndex },
  }));
}

export function storeChanged(): DropmeshError {
  return new DropmeshError('store_unavailable', 'the store changed during the request');
}

/** For an id that openFiles has just returned. Only a store wiped in mid-request loses one. */
export function fileIn(files: FileMap, id: string): FileDoc {
  const file = files.get(id);
  if (!file) throw storeChanged();
  return file;
}

export function newRecord(store: Store, id: string, head: FileHead, manifest: Manifest | undefined): FileDoc {
  const file: FileDoc = { _id: id, ...headOf(head), manifest, state: 'receiving', at: store.now };
  if (isRunList(head)) file.run = true;
  return file;
}

/** What a request says of a file. */
type Arrival = Omit<Part, 'fragments'> & Pick<FileDoc, 'holders'>;

/**
 * Makes sure that each file has a record, with the arrival's manifest if it had none, and returns the records.
 * The first arrival fixes a file's total; the caller compares its own with the record. `files` are those of the records
 * that the caller has just found.
 */
export async function openFiles(store: Store, arrivals: Arrival[], files: FileMap): Promise<FileMap> {
  const fresh: FileDoc[] = [];
  for (const { id, head, manifest, holders, restored } of arrivals) {
    if (files.has(id)) continue;
    const doc = Object.assign(newRecord(store, id, head, manifest), { holders, restored });
    files.set(id, doc);
    fresh.push(doc);
  }
  // A crash may have left fragments without a record. They are collected only while they are old, so not from now on.
  const orphans = {
    _id: keysOfFiles(fresh.map((doc) => doc._id)),
    creationDate: { $lt: later(store, -limits.writeMs) },
  };
  if (fresh.length > 0)
    await store[core].fragments.updateMany(orphans, { $set: { creationDate: store.now } }, store.lazily);
  const taken = await insertNew(store[core].files, fresh);
  const refresh = async (ids: string[]): Promise<void> => {
    for (const id of ids) files.delete(id);
    for (const [id, doc] of await findFiles(store, ids)) files.set(id, doc);
  };
  await refresh(fresh.filter((_, position) => taken.has(position)).map((doc) => doc._id));

  const stale = new Set<string>();
  const manifests: AnyBulkWriteOperation<FileDoc>[] = [];
  for (const { id, head, manifest } of arrivals) {
    if (!manifest || files.get(id)?.manifest) continue;
    const filter = {
      _id: id,
      state: 'receiving',
      total: head.total,
      bare: false,
      manifest: { $exists: false },
    } as const;
    manifests.push({ updateOne: { filter, update: { $set: { manifest } } } });
    stale.add(id);
  }
  if (manifests.length > 0) await store[core].files.bulkWrite(manifests, { ordered: false });
  await refresh([...stale]);
  return files;
}

/** Why an arrival cannot be about the same bytes as the record, if so. */
export function contradiction(file: FileDoc, { head, manifest }: Omit<Arrival, 'id'>): string | undefined {
  if (file.total !== head.total) return `total is ${head.total}, but this file has ${file.total} fragments`;
  if (file.bare !== head.bare) return `this file was begun ${file.bare ? 'without' : 'with'} a manifest`;
  const known = file.manifest;
  if (!manifest || !known) return undefined;
  const same = known.digest === manifest.digest && known.sha256 === manifest.sha256 && known.size === manifest.size;
  return same ? undefined : 'this file has another manifest';
}

export function manifestOf({ manifest }: FileDoc): Manifest | undefined {
  if (manifest?.sha256 === undefined || manifest.mtime === undefined) return undefined;
  return { ...manifest, sha256: manifest.sha256, mtime: manifest.mtime };
}

/** Set if this store once held the file whole: each fragment that is still intact can then be trusted. */
export function layoutOf(file: FileDoc): Layout | null {
  if (!file.storedAt || !file.manifest || file.mismatch || file.unproven || file.state === 'deleted') return null;
  return { size: file.manifest.size, digest: file.manifest.digest, stride: file.stride ?? null };
}

function heldBy(store: Store, file: FileDoc): string[] {
  const unnamed = new Set(file.holders);
  const peers = store.peers.filter((peer) => unnamed.delete(peer.storeId ?? '')).map((peer) => peer.name);
  return [...(file.state === 'complete' ? [store.name] : []), ...peers].sort();
}

/** What orders the versions of a name. A restored file keeps its place, although its id needs another timestamp. */
export function versionTimeOf({ restored, timestamp }: FileDoc): number {
  return restored?.timestamp ?? timestamp;
}

function restorableUntil(store: Store, { keptUntil, keptBy, purged, restoredAs }: FileDoc): string | null {
  const until = keptBy ? Math.max(Number(keptUntil ?? 0), ...Object.values(keptBy)) : Number(keptUntil ?? 0);
  return until > store.now.getTime() && !purged && !restoredAs ? new Date(until).toISOString() : null;
}

export function infoOf(store: Store, file: FileDoc): FileInfo {
  const { _id: id, producer, filename, manifest, total, state } = file;
  const timestamp = versionTimeOf(file);
  return {
    id,
    producer,
    filename,
    timestamp: new Date(timestamp).toISOString(),
    uniqueFileName: `${filename}-${timestamp}`,
    size: manifest?.size ?? null,
    sha256: manifest?.sha256 ?? null,
    mtime: manifest?.mtime === undefined ? null : new Date(manifest.mtime).toISOString(),
    total,
    state,
    storedAt: file.storedAt?.toISOString() ?? null,
    deletedAt: file.deletedAt?.toISOString() ?? null,
    heldBy: heldBy(store, file),
    deletedBy: file.deletedBy?.key ?? null,
    restorableUntil: restorableUntil(store, file),
    restoredAs: file.restoredAs ?? null,
    restoredFrom: file.restored?.from ?? null,
  };
}

export function mentionOf({ _id: id, producer, filename }: FileDoc): FileMention {
  return { id, producer, filename };
}
