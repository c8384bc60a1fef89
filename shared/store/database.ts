import { EventEmitter } from 'node:events';
import { MongoClient, ReadConcern } from 'mongodb';
import { DropmeshError } from '../base/errors.ts';
import { GroupCommit } from '../base/group-commit.ts';
import { limits } from '../base/limits.ts';
import { formatSize } from '../base/values.ts';
import type { BlobSettings } from '../blobs/settings.ts';
import { BlobConnections } from '../blobs/settings.ts';
import { bucketAddressOf, mongoTarget } from '../blobs/target.ts';
import { unlessAway } from '../blobs/watched-place.ts';
import { collectionsOf, core } from './collections.ts';
import { formatVersion, type MetaDoc } from './documents.ts';
import { type MeshOptions, meshOf } from './members.ts';
import { openTarget, placesIn } from './places.ts';
import { setUpStore } from './setup.ts';
import type { OpenDatabase, Store } from './store.ts';

export interface DatabaseOptions extends MeshOptions {
  uri: string;
  minFreeBytes: number;
  noDelete: boolean;
  trashMs?: number;
  emits: boolean;
  /** Whether the node has --retain. */
  retains?: boolean;
  blobs?: BlobSettings;
}

export interface Space {
  storedBytes: number;
  freeBytes: number;
}

/** A node's connection to its MongoDB. It connects on first use, and again after any failure. */
export class Database {
  /** Emits `work` when this process has saved some for a task tick. It only saves waiting for the next. */
  readonly news = new EventEmitter<{ work: [] }>().setMaxListeners(0);
  readonly #options: DatabaseOptions;
  readonly #client: MongoClient;
  readonly #blobs: BlobConnections;
  readonly #metaReads = new GroupCommit<null, (MetaDoc & { now: Date })[]>(Infinity);
  #connecting: Promise<OpenDatabase> | undefined;
  #settingUp: Promise<void> | undefined;
  #isSetUp = false;
  #clockOffset: number | undefined;
  #space: { at: number; freeBytes: number } | undefined;

  constructor(options: DatabaseOptions) {
    this.#options = options;
    this.#blobs = new BlobConnections(options.blobs ?? {});
    this.#client = new MongoClient(options.uri, {
      appName: `dropmesh-${options.name}`,
      serverSelectionTimeoutMS: limits.storeSelectMs,
      // With these two, a missed heartbeat fails the operations that wait on a frozen server.
      connectTimeoutMS: limits.storeSilentMs,
      heartbeatFrequencyMS: limits.probeEveryMs,
      socketTimeoutMS: limits.requestMs,
      promoteBuffers: true,
      ignoreUndefined: true,
    });
  }

  async #connect(): Promise<OpenDatabase> {
    await this.#client.connect();
    const hello = await this.#client.db('admin').command({ hello: 1 });
    const named = /^[^/]+\/\/[^/]+\/[^?]/.test(this.#options.uri);
    const dbName = named ? this.#client.options.dbName : `dropmesh_${this.#options.name}`;
    // A member of a set that is not initiated yet has no setName, and says isreplicaset.
    if (hello.setName === undefined && !hello.isreplicaset && hello.msg !== 'isdbgrid') {
      // Not "majority": on a standalone 8.0 that can acknowledge before the journal (SERVER-139311).
      const db = this.#client.db(dbName, { writeConcern: { w: 1, journal: true } });
      return { [core]: collectionsOf(db), lazily: { writeConcern: { w: 1, journal: false } }, indexing: {} };
    }
    // Reading only what a majority has keeps a receipt from resting on a write that is later rolled back.
    const writeConcern = { w: 'majority', journal: true, wtimeoutMS: limits.storeWriteMs } as const;
    const db = this.#client.db(dbName, {
      writeConcern,
      readConcern: new ReadConcern('majority'),
      readPreference: 'primary',
    });
    // By default an index waits for every voting member, so one that is down would keep the node from starting.
    return { [core]: collectionsOf(db), lazily: { writeConcern }, indexing: { commitQuorum: 'majority' } };
  }

  /** Reads the store's identity afresh each time, so a wiped database is a new store from its next request on. */
  async open(timeoutMS?: number): Promise<Store> {
    this.#connecting ??= this.#connect().catch((error) => {
      this.#connecting = undefined;
      throw error;
    });
    const connection = await this.#connecting;
    const read = (): Promise<(MetaDoc & { now: Date })[]> =>
      connection[core].meta.aggregate<MetaDoc & { now: Date }>([{ $set: { now: '$$NOW' } }], { timeoutMS }).toArray();
    // A caller with a time limit of its own must not wait behind the others.
    const docs = timeoutMS ? await read() : (await this.#metaReads.join('', null, read)).result;
    const own = docs.find((doc) => doc._id === 'store');
    const format = own?.format ?? 0;
    if (own && !(format >= 1 && format <= formatVersion)) {
      const found = `the store has format ${own.format}, and this release reads formats 1 to ${formatVersion}`;
      throw new DropmeshError('store_format', `${found}: upgrade dropmesh`);
    }
    if (!own?.storeId || !this.#isSetUp) {
      this.#settingUp ??= setUpStore(connection, this.#options).finally(() => {
        this.#settingUp = undefined;
      });
      await this.#settingUp;
      this.#isSetUp = true;
      return this.open(timeoutMS);
    }
    const { name, noDelete, emits, trashMs = limits.trashMs } = this.#options;
    const mesh = meshOf(this.#options, docs);
    const { target, targetIfNew } = this.#blobs.settings;
    const openedAt = performance.now();
    if (!timeoutMS) this.#clockOffset = own.now.getTime() - openedAt;
    return {
      ...connection,
      format,
      blobs: this.#blobs,
      hotTarget: target ?? (own.blobsIfNew && targetIfNew) ?? mongoTarget,
      places: placesIn(docs, own.storeId),
      ...mesh,
      name,
      noDelete,
      trashMs,
      emits,
      storeId: own.storeId,
      now: own.now,
      openedAt,
      lastSync: own.lastSync,
      idleSync: own.idle ? own.lastSync : undefined,
    };
  }

  /** MongoDB's time, without asking it: no earlier than that of any store opened so far, and no later than the next. */
  get now(): Date | undefined {
    return this.#clockOffset === undefined ? undefined : new Date(this.#clockOffset + performance.now());
  }

  /** Has the next `open` make sure of the indexes, which a restore can leave out. */
  recheckSetUp(): void {
    this.#isSetUp = false;
  }

  /** Of MongoDB alone. */
  async space({ [core]: { db } }: Store): Promise<Space> {
    const stats = await db.command({ dbStats: 1 });
    const shards: (typeof stats)[] = stats.raw ? Object.values(stats.raw) : [stats];
    // The fullest disk decides. A shard that has none of this database yet gives a size of 0. What MongoDB keeps of
    // deleted data for reuse does not count: its journal cannot use that, and mongod aborts when the journal is stuck.
    const free = shards.filter((shard) => shard.fsTotalSize > 0).map((shard) => shard.fsTotalSize - shard.fsUsedSize);
    return { storedBytes: stats.dataSize, freeBytes: Math.min(...free, Number.MAX_SAFE_INTEGER) };
  }

  get noDelete(): boolean {
    return this.#options.noDelete;
  }

  get minFreeBytes(): number {
    return this.#options.minFreeBytes;
  }

  /** Which disk is below --min-free, of MongoDB's and the target's. One that is away is not full. */
  async #fullDisk(store: Store, target: string): Promise<{ disk: string; freeBytes: number } | undefined> {
    const { minFreeBytes } = this;
    if (minFreeBytes === 0) return undefined;
    if (!this.#space || performance.now() - this.#space.at > limits.folderTrustMs) {
      this.#space = { at: performance.now(), freeBytes: (await this.space(store)).freeBytes };
    }
    if (this.#space.freeBytes < minFreeBytes) return { disk: mongoTarget, freeBytes: this.#space.freeBytes };
    if (target === mongoTarget || bucketAddressOf(target)) return undefined;
    const freeBytes = await unlessAway(openTarget(store, target).then(({ watched }) => watched?.freeBytes()));
    return freeBytes !== undefined && freeBytes !== null && freeBytes < minFreeBytes
      ? { disk: target, freeBytes }
      : undefined;
  }

  /** How far the free space is below --min-free. */
  async shortfall(store: Store): Promise<number> {
    const full = await this.#fullDisk(store, store.hotTarget);
    return full ? this.minFreeBytes - full.freeBytes : 0;
  }

  async checkRoom(store: Store, target = store.hotTarget): Promise<void> {
    const { disk } = (await this.#fullDisk(store, target)) ?? {};
    if (!disk) return;
    const where = disk === mongoTarget ? '' : ` in ${disk}`;
    throw new DropmeshError(
      'store_full',
      `node ${store.name} has less than ${formatSize(this.minFreeBytes)} free${where}`,
    );
  }

  async close(): Promise<void> {
    await Promise.all([this.#client.close(), this.#blobs.close()]);
  }
}
