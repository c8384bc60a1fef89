import { limits } from '../base/limits.ts';
import { readOutbox, readParked } from '../outbox/summary.ts';
import type { FileMention, PeerStatus, Status } from '../protocol/status.ts';
import { missingFiles, whyBehind } from '../store/behind.ts';
import type { Database } from '../store/database.ts';
import type { FileDoc } from '../store/documents.ts';
import { retiredNames } from '../store/members.ts';
import { backlogFor, listRecords } from '../store/read-fragments.ts';
import { anyName, damagedFiles, damagedIndex, missingIndex } from '../store/setup.ts';
import { later, majorityOf, type Peer, peerNames, type Store } from '../store/store.ts';
import { readTroubled } from '../tasks/documents.ts';
import { findingsOf } from './findings.ts';
import { readProducers } from './producers.ts';

function nameOf({ _id: id, producer, filename }: FileDoc): FileMention {
  return { id, producer, filename };
}

async function peerStatus(store: Store, peer: Peer, limit?: number): Promise<PeerStatus> {
  const { name, urls, settings, storeId = null, closed, failures, protocol = null, abilities = [] } = peer;
  const lastSeen = peer.lastSeen?.toISOString() ?? null;
  const healthy = closed ? null : failures ? false : lastSeen ? true : null;
  const state = { storeId, healthy, lastSeen, lastError: closed ?? peer.lastError ?? null };
  return {
    name,
    url: urls[0] ?? '',
    urls,
    enabled: settings.enabled,
    ...state,
    backlog: await backlogFor(store, [name], limit),
    protocol,
    abilities,
  };
}

/** Among the oldest unfinished files, the uploads that nobody is adding to. */
async function readIdleUploads(store: Store, oldest: FileDoc[]): Promise<FileMention[]> {
  const quietSince = later(store, -limits.idleUploadMs);
  const idleUploads: FileMention[] = [];
  const isElsewhere = ({ holders }: FileDoc): boolean =>
    store.peers.some(({ storeId }) => holders?.includes(storeId ?? ''));
  for (const file of oldest.filter((file) => !file.storedAt && file.at < quietSince && !isElsewhere(file))) {
    // Ticks keep `present` at the end of the fragments that arrived in order, where a live upload grows.
    const records = await listRecords(store, file._id, Math.max((file.present ?? 0) - 1, 0), limits.listedProblems);
    if (records.every((record) => record.creationDate < quietSince)) idleUploads.push(nameOf(file));
  }
  return idleUploads;
}

/** Files that were complete here once, or whose fragments are all here and do not match their manifest. */
async function findDamaged({ files }: Store, limit: number): Promise<FileDoc[]> {
  const among = [{ $match: { state: 'receiving' } }, { $sort: { at: 1 } }, { $limit: limits.scrapeDocuments }];
  const mismatched = [...among, { $match: { mismatch: true, storedAt: { $exists: false } } }, { $limit: limit }];
  const found = await Promise.all([
    files.find(damagedFiles, { hint: damagedIndex, limit }).toArray(),
    files.aggregate<FileDoc>(mismatched).toArray(),
  ]);
  return found.flat().slice(0, limit);
}

/** A file that is missing is usual for a moment. It is not if this store was new when it heard of it. */
async function readRefill({ files, peers, now }: Store, limit?: number): Promise<Status['refill']> {
  const missing = missingFiles(peers);
  const usualAfter = Math.max(
    now.getTime() - limits.overdueMs,
    ...peers.map(({ comparedAt }) => comparedAt?.getTime() ?? 0),
  );
  const filesLeft = await files.countDocuments({ state: 'receiving' }, { limit });
  const counted = await files.countDocuments(missing, { hint: missingIndex, limit: limits.scrapeDocuments });
  return {
    filesLeft,
    // Among so many, the uploads make no difference.
    filesMissing: counted < limits.scrapeDocuments ? counted : filesLeft,
    overdue: (await files.findOne({ ...missing, at: { $lte: new Date(usualAfter) } }, { hint: missingIndex })) !== null,
  };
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

/** This node's state, from its store alone. Counts stop at `limit`. */
export async function readOwnStatus(database: Database, store: Store, limit?: number): Promise<Status> {
  const { files, name, storeId } = store;
  const listed = { limit: Math.min(limits.listedProblems, limits.scrapeDocuments) };
  const [backlog, peers, producers, space, refill, filesShortOfCopies, idleUploads, damaged, conflicting, outbox] =
    await Promise.all([
      backlogFor(store, peerNames(store), limit),
      Promise.all(store.peers.map((peer) => peerStatus(store, peer, limit))),
      readProducers(store),
      database.space(store),
      readRefill(store, limit),
      files.countDocuments({ copies: { $lt: majorityOf(store) } }, { limit }),
      files
        .find({ state: 'receiving' }, { sort: { at: 1 }, ...listed })
        .toArray()
        .then((oldest) => readIdleUploads(store, oldest)),
      findDamaged(store, listed.limit),
      files.find({ conflicts: anyName }, listed).toArray(),
      readOutbox(store, limit),
    ]);
  const status: Status = {
    name,
    storeId,
    now: store.now.toISOString(),
    behind: await whyBehind(store),
    lastSync: store.lastSync?.toISOString() ?? null,
    backlog,
    ...space,
    full: await database.isFull(store),
    peers,
    majority: majorityOf(store),
    retired: retiredNames(store),
    producers,
    refill,
    filesShortOfCopies,
    idleUploads,
    damaged: damaged.map(nameOf),
    conflicts: conflicting.map((file) => ({ ...nameOf(file), peers: file.conflicts ?? [] })),
    outbox,
    parked: await readParked(store, outbox),
    troubledTasks: await readTroubled(store),
    warnings: warningsOf(store),
  };
  return { ...status, findings: findingsOf(status) };
}
