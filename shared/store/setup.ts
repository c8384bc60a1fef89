import { randomUUID } from 'node:crypto';
import type { IndexDescription } from 'mongodb';
import { hasCode } from '../errors.ts';
import { limits } from '../limits.ts';
import { formatVersion } from './documents.ts';
import { insertNew } from './insert.ts';
import type { Collections } from './store.ts';

/** Matches an array with a name in it, and no empty one, so an index with this filter holds only open work. */
export const anyName = { $gt: '' } as const;

/** For a filter on ids and a state, where the planner would first try out the indexes on the state. */
export const idIndex = { _id: 1 } as const;

export const pendingIndex = { pending: 1, _id: 1 } as const;

export const outboxIndex = { target: 1, dueAt: 1, topic: 1 } as const;

const fileIndexes: IndexDescription[] = [
  { key: { state: 1, at: 1, _id: 1 } },
  { key: { producer: 1, state: 1, at: 1, _id: 1 } },
  { key: { filename: 1 } },
  { key: pendingIndex, partialFilterExpression: { pending: anyName } },
  { key: { conflicts: 1 }, partialFilterExpression: { conflicts: anyName } },
  { key: { copies: 1 }, sparse: true },
  { key: { unhashed: 1 }, sparse: true },
  { key: { purgeAt: 1 }, sparse: true },
  { key: { storedAt: 1 }, partialFilterExpression: { unloggedCompletion: true } },
  { key: { deletedAt: 1 }, partialFilterExpression: { unloggedDeletion: true } },
];

const eventIndexes: IndexDescription[] = [
  { key: { indexAt: 1 }, sparse: true },
  { key: { unindexAt: 1 }, sparse: true },
];

const namespaceExists = '48';

/** Makes an empty database a store, and adds what an existing one lacks. Several processes may do so at once. */
export async function setUpStore({ db, files, fragments, stats, meta }: Collections, emits: boolean): Promise<void> {
  // Blobs are compressed already, or were found not to shrink.
  const storageEngine = { wiredTiger: { configString: 'block_compressor=none' } };
  await db.createCollection('blobs', { storageEngine }).catch((error) => {
    if (!hasCode(error, namespaceExists)) throw error;
  });
  await files.createIndexes(emits ? [...fileIndexes, ...eventIndexes] : fileIndexes);
  await fragments.createIndex(pendingIndex, { partialFilterExpression: { pending: anyName } });
  await stats.createIndexes([
    { key: { at: 1 }, expireAfterSeconds: limits.statsKeptMs / 1000 },
    { key: { producer: 1, at: 1 } },
  ]);
  await db.collection('outbox').createIndex(outboxIndex);
  // Last, so that a crash before it has the next request start over.
  await insertNew(meta, [{ _id: 'store', format: formatVersion }]);
  await meta.updateOne({ _id: 'store', storeId: { $exists: false } }, { $set: { storeId: randomUUID() } });
}
