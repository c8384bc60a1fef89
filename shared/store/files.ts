import { type FileHead, type FileState, headOf } from '../protocol/file.ts';
import type { FileInfo, Layout } from '../protocol/listings.ts';
import type { Description, States } from '../protocol/mesh-service.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { findFiles, infoOf, layoutOf, versionTimeOf } from './file-docs.ts';
import type { Store } from './store.ts';

/** What the rest of dropmesh sees of a file's record. */
export interface FileRecord extends FileHead {
  id: string;
  /** Whether the file exists, as far as this store has heard. `stored` means that some store has had it whole. */
  inMesh: 'unfinished' | 'stored' | 'deleted';
  /** What this store holds of it. A copy that is `damaged` was intact once. */
  copy: 'partial' | 'intact' | 'damaged' | 'none';
  /** The `timestamp` that people are shown, and that orders versions. It differs only for a restored file. */
  versionTime: number;
  /** Whether this store still has the bytes of the deleted file. */
  inTrash: boolean;
  /** When this store first had it whole. */
  storedAt: Date | undefined;
  /** How many stores are known to hold it, if this one does. */
  copies: number;
  manifest: FileDoc['manifest'];
  /** Set if each fragment here that passes its checks can be trusted. */
  layout: Layout | null;
  /** As the routes show it. */
  info(): FileInfo;
}

export function recordOf(store: Store, file: FileDoc): FileRecord {
  const { producer, filename, timestamp, total, bare } = file;
  const { _id: id, state, storedAt, holders, manifest, copies = 1 } = file;
  const inMesh = state === 'deleted' ? state : storedAt || holders?.length ? 'stored' : 'unfinished';
  const copy = ({ deleted: 'none', complete: 'intact', receiving: storedAt ? 'damaged' : 'partial' } as const)[state];
  return {
    // Spelt out, since a spread would cost a small read a tenth of its time.
    producer,
    filename,
    timestamp,
    total,
    bare,
    id,
    inMesh,
    copy,
    versionTime: versionTimeOf(file),
    inTrash: file.keptUntil !== undefined,
    storedAt,
    copies,
    manifest,
    layout: layoutOf(file),
    info: () => infoOf(store, file),
  };
}

export async function readFiles(store: Store, ids: string[]): Promise<Map<string, FileRecord>> {
  return new Map([...(await findFiles(store, ids))].map(([id, file]) => [id, recordOf(store, file)]));
}

export async function readFile(store: Store, id: string): Promise<FileRecord | undefined> {
  return (await readFiles(store, [id])).get(id);
}

/** For a peer, or for a route that may go on to ask the peers. */
export async function describeFile(store: Store, id: string): Promise<Description | null> {
  return descriptionOf(await readFile(store, id));
}

export function descriptionOf(file: FileRecord | undefined): Description | null {
  return file ? { head: headOf(file), info: file.info(), layout: file.layout } : null;
}

/** When this store first had each file whole, or that it has deleted it. Far cheaper than the whole records. */
export async function readStoredAt(store: Store, ids: string[]): Promise<Map<string, Date | 'deleted' | undefined>> {
  const options = { projection: { state: 1, storedAt: 1 }, batchSize: ids.length + 1 };
  const found = await store[core].files.find({ _id: { $in: ids } }, options).toArray();
  return new Map(found.map(({ _id, state, storedAt }) => [_id, state === 'deleted' ? state : storedAt]));
}

/** Those of the files that this store holds whole, and those that it has deleted. */
export async function readStates(store: Store, ids: string[]): Promise<States> {
  const options = { projection: { state: 1 }, batchSize: ids.length + 1 };
  const found = await store[core].files.find({ _id: { $in: ids } }, options).toArray();
  const idsIn = (state: FileState): string[] => found.filter((file) => file.state === state).map(({ _id }) => _id);
  return { storeId: store.storeId, complete: idsIn('complete'), deleted: idsIn('deleted') };
}
