import { randomUUID } from 'node:crypto';
import { type Db, type IndexDescription, MongoServerError } from 'mongodb';
import { hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { insertNew } from '../base/mongo-insert.ts';
import type { BlobSettings } from '../blobs/settings.ts';
import { core } from './collections.ts';
import type { OpenDatabase } from './store.ts';
import { outboxIndex } from './store.ts';

/** Matches an array with a name in it, and no empty one, so an index with this filter holds only open work. */
export const anyName = { $gt: '' } as const;

/** For a filter on ids and a state, where the planner would first try out the indexes on the state. */
export const idIndex = { _id: 1 } as const;

export const pendingIndex = { pending: 1, _id: 1 } as const;

/** Files that were complete here, until damage was found. They would be slow to pick out during a refill. */
export const damagedFiles = { state: 'receiving', storedAt: { $exists: true } } as const;
export const damagedIndex = { at: 1, _id: 1 } as const;
/** For a query with that index. Without a bound on it, mongod logs a warning each time. */
export const anyTime = { at: { $gte: new Date(0) } } as const;

/** Of the unfinished files that a peer holds whole. */
export const missingIndex = { holders: 1, at: 1 } as const;

/** Of the fragments whose bytes are in a folder or a bucket. */
export const placeIndex = { 'blob.place': 1 } as const;

const fragmentIndexes: IndexDescription[] = [
  { key: pendingIndex, partialFilterExpression: { pending: anyName } },
  { key: placeIndex, sparse: true },
];

export const stateIndex = { state: 1, at: 1, _id: 1 } as const;
export const producerIndex = { producer: 1, ...stateIndex } as const;
export const filenameIndex = { filename: 1 } as const;
/** With the state, so that a folder's tombstones cost its listing nothing. */
export const nameIndex = { producer: 1, state: 1, filename: 1 } as const;

export const inTrash = { keptUntil: { $gt: new Date(0) } } as const;
/** With the size, so that the trash is summed without reading a record. */
export const trashIndex = { keptUntil: 1, 'manifest.size': 1 } as const;

export const auditIndex = { at: 1, _id: 1 } as const;

/** Leaves out the lists of runs. */
export const plainFiles = { run: { $exists: false } } as const;
export const runIndex = { timestamp: 1, _id: 1 } as const;
export const unfinishedRestoreIndex = { unfinishedRestore: 1 } as const;
/** Of the tombstones, to count those in a run's folder. */
export const deletedIndex = { producer: 1, filename: 1, restoredAs: 1 } as const;
export const retainIndex = { state: 1, retainFrom: 1, at: 1 } as const;

const fileIndexes: IndexDescription[] = [
  { key: runIndex, partialFilterExpression: { run: true } },
  { key: deletedIndex, partialFilterExpression: { state: 'deleted' } },
  { key: trashIndex, partialFilterExpression: inTrash },
  { key: damagedIndex, partialFilterExpression: damagedFiles },
  { key: missingIndex, partialFilterExpression: { state: 'receiving', holders: anyName } },
  { key: stateIndex },
  { key: producerIndex },
  { key: filenameIndex },
  { key: nameIndex },
  { key: pendingIndex, partialFilterExpression: { pending: anyName } },
  { key: { conflicts: 1 }, partialFilterExpression: { conflicts: anyName } },
  { key: { copies: 1 }, sparse: true },
  { key: { unhashed: 1 }, sparse: true },
  { key: { purgeAt: 1 }, sparse: true },
  { key: unfinishedRestoreIndex, sparse: true },
  { key: { storedAt: 1 }, partialFilterExpression: { unloggedCompletion: true } },
  { key: { deletedAt: 1 }, partialFilterExpression: { unloggedDeletion: true } },
  { key: { restoredAt: 1 }, partialFilterExpression: { unloggedRestore: true } },
];

const eventIndexes: IndexDescription[] = [
  { key: { indexAt: 1 }, sparse: true },
  { key: { unindexAt: 1 }, sparse: true },
];

const namespaceExists = '48';

/** Blobs are compressed already, or were found not to shrink, so MongoDB need not try. */
async function createBlobs(db: Db): Promise<void> {
  const storageEngine = { wiredTiger: { configString: 'block_compressor=none' } };
  await db
    .createCollection('blobs', { storageEngine })
    // Hosted servers such as Atlas refuse the option, each with a code of its own.
    .catch((error) => (error instanceof MongoServerError ? db.createCollection('blobs') : Promise.reject(error)))
    .catch((error) => hasCode(error, namespaceExists) || Promise.reject(error));
}

/** Makes an empty database a store, and adds what an existing one lacks. Several processes may do so at once. */
export async function setUpStore(
  { [core]: collections, indexing }: OpenDatabase,
  { emits, retains, blobs }: { emits: boolean; retains?: boolean; blobs?: BlobSettings },
): Promise<void> {
  const { db, files, fragments, stats, meta } = collections;
  await createBlobs(db);
  // Each index slows every write, so a node has only those that it needs.
  const optional = [...(emits ? eventIndexes : []), ...(retains ? [{ key: retainIndex }] : [])];
  await files.createIndexes([...fileIndexes, ...optional], indexing);
  await fragments.createIndexes(fragmentIndexes, indexing);
  await stats.createIndexes(
    [{ key: { at: 1 }, expireAfterSeconds: limits.statsKeptMs / 1000 }, { key: { producer: 1, at: 1 } }],
    indexing,
  );
  await db.collection('outbox').createIndexes([{ key: outboxIndex }], indexing);
  await collections.accessKeys.createIndexes([{ key: { name: 1 } }], indexing);
  await db.collection('audit').createIndexes([{ key: auditIndex }], indexing);
  // Last, so that a crash before it has the next request start over.
  await insertNew(meta, [{ _id: 'store', format: 1, blobsIfNew: blobs?.targetIfNew ? true : undefined }]);
  await meta.updateOne({ _id: 'store', storeId: { $exists: false } }, { $set: { storeId: randomUUID() } });
}
