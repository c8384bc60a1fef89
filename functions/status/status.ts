import type { Filter } from 'mongodb';
import { hasCode } from '../../shared/errors.ts';
import { limits } from '../../shared/limits.ts';
import { readOutbox, readParked } from '../../shared/outbox/summary.ts';
import type { OutboxStatus, ParkedMessage } from '../../shared/protocol/status.ts';
import type { Database, Space } from '../../shared/store/database.ts';
import type { FileDoc } from '../../shared/store/documents.ts';
import { retiredNames } from '../../shared/store/members.ts';
import { backlogFor, listRecords } from '../../shared/store/read-fragments.ts';
import { anyName } from '../../shared/store/setup.ts';
import { later, majorityOf, type Peer, peerNames, type Store } from '../../shared/store/store.ts';
import { type ProducerStatus, readProducers } from './producers.ts';

interface PeerStatus {
  name: string;
  url: string;
  urls: string[];
  enabled: boolean;
  storeId: string | null;
  /** As of the last call to it; null before the first. */
  healthy: boolean | null;
  lastSeen: Date | null;
  lastError: string | null;
  backlog: number;
}

interface FileName {
  id: string;
  producer: string;
  filename: string;
}

interface Status extends Space {
  name: string;
  storeId: string;
  lastSync: Date | null;
  backlog: number;
  full: boolean;
  peers: PeerStatus[];
  majority: number;
  retired: string[];
  producers: ProducerStatus[];
  refill: { filesLeft: number };
  filesShortOfCopies: number;
  idleUploads: FileName[];
  damaged: FileName[];
  conflicts: (FileName & { peers: string[] })[];
  outbox: OutboxStatus[];
  parked: ParkedMessage[];
  warnings: string[];
}

function nameOf({ _id: id, producer, filename }: FileDoc): FileName {
  return { id, producer, filename };
}

async function peerStatus(store: Store, peer: Peer): Promise<PeerStatus> {
  const { name, urls, settings, storeId = null, lastSeen = null, closed, failures } = peer;
  const healthy = closed ? null : failures ? false : lastSeen && true;
  const state = { storeId, healthy, lastSeen, lastError: closed ?? peer.lastError ?? null };
  return {
    name,
    url: urls[0] ?? '',
    urls,
    enabled: settings.enabled,
    ...state,
    backlog: await backlogFor(store, [name]),
  };
}

/** Among the oldest unfinished files, the uploads that nobody is adding to. */
async function readIdleUploads(store: Store): Promise<FileName[]> {
  const oldest = await store.files
    .find({ state: 'receiving' }, { sort: { at: 1 }, limit: limits.listedProblems })
    .toArray();
  const quietSince = later(store, -limits.idleUploadMs);
  const idleUploads: FileName[] = [];
  for (const file of oldest.filter(({ storedAt, at }) => !storedAt && at < quietSince)) {
    // Ticks keep `present` at the end of the fragments that arrived in order, where a live upload grows.
    const records = await listRecords(store, file._id, Math.max((file.present ?? 0) - 1, 0), limits.listedProblems);
    if (records.every((record) => record.creationDate < quietSince)) idleUploads.push(nameOf(file));
  }
  return idleUploads;
}

/** Files that were complete here once, or whose fragments are all here and do not match their manifest. */
function findDamaged(store: Store): Promise<FileDoc[]> {
  const filter: Filter<FileDoc> = { state: 'receiving', $or: [{ storedAt: { $exists: true } }, { mismatch: true }] };
  return store.files.find(filter, { limit: limits.listedProblems }).toArray();
}

async function isFull(database: Database, store: Store): Promise<boolean> {
  try {
    await database.checkRoom(store);
    return false;
  } catch (error) {
    if (hasCode(error, 'store_full')) return true;
    throw error;
  }
}

function warningsOf(store: Store): string[] {
  const members = [store, ...store.peers];
  const standing = { joining: 'has not joined its mesh yet', retired: 'has been retired, and takes no files' };
  const ofPeers = store.peers.flatMap((peer) => {
    const twin = members.find(({ storeId }) => storeId === peer.storeId);
    return [
      ...(peer.storeId && twin && twin !== peer
        ? [`${twin.name} and ${peer.name} are the same store, and count once`]
        : []),
      ...(peer.answersAs ? [`the node at ${peer.urls.join(', ')} is named ${peer.answersAs}, not ${peer.name}`] : []),
    ];
  });
  return store.outside ? [`node ${store.name} ${standing[store.outside]}`, ...ofPeers] : ofPeers;
}

export async function readStatus(database: Database): Promise<Status> {
  const store = await database.open();
  const { files, name, storeId, lastSync = null } = store;
  const [backlog, peers, producers, space, filesLeft, filesShortOfCopies, idleUploads, damaged, conflicting] =
    await Promise.all([
      backlogFor(store, peerNames(store)),
      Promise.all(store.peers.map((peer) => peerStatus(store, peer))),
      readProducers(store),
      database.space(store),
      files.countDocuments({ state: 'receiving' }),
      files.countDocuments({ copies: { $lt: majorityOf(store) } }),
      readIdleUploads(store),
      findDamaged(store),
      files.find({ conflicts: anyName }, { limit: limits.listedProblems }).toArray(),
    ]);
  const outbox = await readOutbox(store);
  return {
    name,
    storeId,
    lastSync,
    backlog,
    ...space,
    full: await isFull(database, store),
    peers,
    majority: majorityOf(store),
    retired: retiredNames(store),
    producers,
    refill: { filesLeft },
    filesShortOfCopies,
    idleUploads,
    damaged: damaged.map(nameOf),
    conflicts: conflicting.map((file) => ({ ...nameOf(file), peers: file.conflicts ?? [] })),
    outbox,
    parked: await readParked(store, outbox),
    warnings: warningsOf(store),
  };
}
