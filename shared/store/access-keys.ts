import { limits } from '../base/limits.ts';
import { insertNew } from '../base/mongo-insert.ts';
import type { AccessRecord, KeyInfo, KeyRecord } from '../protocol/access-keys.ts';
import { sha256 } from '../protocol/file.ts';
import { core } from './collections.ts';
import type { Store } from './store.ts';

/** A key, and when it or one that it comes from was revoked. */
export interface StoredKey extends KeyRecord {
  revokedAt?: number;
}

/** Revocations come first, so that a store which is told in pages never has a key without its revocation. */
export async function readAccessIds(store: Store): Promise<string[]> {
  const options = { sort: { _id: -1 }, projection: { _id: 1 }, batchSize: limits.keys } as const;
  return (await store[core].accessKeys.find({}, options).toArray()).map(({ _id }) => _id);
}

export function digestOfIds(ids: string[]): string {
  return sha256(ids.join());
}

export async function readAccessRecords(store: Store, ids: string[]): Promise<AccessRecord[]> {
  return ids.length > 0 ? store[core].accessKeys.find({ _id: { $in: ids } }, { sort: { _id: -1 } }).toArray() : [];
}

/** Rises whenever this process has saved a key or a revocation. */
export let accessChanges = 0;

export async function saveAccessRecords(store: Store, records: AccessRecord[]): Promise<void> {
  await insertNew(store[core].accessKeys, records);
  accessChanges += records.length;
}

function keysAmong(records: AccessRecord[]): StoredKey[] {
  const revoked = new Map(records.flatMap((record) => ('revokedAt' in record ? [[record._id, record.revokedAt]] : [])));
  return records.flatMap((record) =>
    'name' in record ? [{ ...record, revokedAt: record.endedBy.flatMap((id) => revoked.get(id) ?? [])[0] }] : [],
  );
}

/** The oldest first. */
export async function readKeys(store: Store): Promise<StoredKey[]> {
  return keysAmong(await store[core].accessKeys.find().toArray()).sort((a, b) => a.createdAt - b.createdAt);
}

/** Those that have one of these as their name, or as the hash of their secret. */
export async function findKeys(store: Store, wanted: string[]): Promise<StoredKey[]> {
  const keys = await store[core].accessKeys
    .find({ $or: [{ _id: { $in: wanted } }, { name: { $in: wanted } }] })
    .toArray();
  const ends = keysAmong(keys).flatMap(({ endedBy }) => endedBy);
  return keysAmong([...keys, ...(await readAccessRecords(store, ends))]);
}

export function stateOfKey({ now }: Store, { revokedAt, expiresAt = Infinity }: StoredKey): KeyInfo['state'] {
  if (revokedAt !== undefined) return 'revoked';
  return expiresAt <= now.getTime() ? 'expired' : 'active';
}
