import { sum } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { readOutbox, readParked } from '../outbox/messages.ts';
import { isLimited, type KeyScope } from '../protocol/scope.ts';
import type { PeerStatus, Status } from '../protocol/status.ts';
import { whyBehind } from '../store/behind.ts';
import type { Database } from '../store/database.ts';
import { retiredNames } from '../store/members.ts';
import { hasBlobsLeftInMongo, hasLostBytes, readPlaces } from '../store/place-status.ts';
import { readFileProblems } from '../store/problems.ts';
import { backlogFor } from '../store/read-fragments.ts';
import { majorityOf, type Peer, peerNames, type Store } from '../store/store.ts';
import { sumTrash } from '../store/trash.ts';
import { readTroubled } from '../tasks/documents.ts';
import { findingsOf } from './findings.ts';
import { readProducers } from './producers.ts';
import { statusWithin } from './scope.ts';

async function peerStatus(store: Store, peer: Peer): Promise<PeerStatus> {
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
    backlog: await backlogFor(store, [name], limits.counted),
    protocol,
    abilities,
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

/** This node's state, from its store alone. The counts of unfinished files and of messages stop at `limit`. */
export async function readOwnStatus(
  database: Database,
  store: Store,
  limit?: number,
  scope: KeyScope = {},
): Promise<Status> {
  const { name, storeId } = store;
  const [backlog, peers, producers, space, places, files, outbox, trash] = await Promise.all([
    backlogFor(store, peerNames(store), limits.counted),
    Promise.all(store.peers.map((peer) => peerStatus(store, peer))),
    readProducers(store),
    database.space(store),
    readPlaces(store),
    readFileProblems(store, scope, limit),
    readOutbox(store, limit),
    sumTrash(store, scope),
  ]);
  const freeBytes = Math.min(space.freeBytes, places.find(({ role }) => role === 'hot')?.freeBytes ?? Infinity);
  const { minFreeBytes } = database;
  const status: Status = {
    name,
    storeId,
    now: store.now.toISOString(),
    behind: await whyBehind(store),
    lastSync: store.lastSync?.toISOString() ?? null,
    countLimit: limits.counted,
    backlog,
    storedBytes: space.storedBytes + sum(places, ({ bytes }) => bytes),
    trash,
    freeBytes,
    full: freeBytes < minFreeBytes,
    minFreeBytes,
    places,
    leftInMongo: await hasBlobsLeftInMongo(store),
    lostBytes: await hasLostBytes(store),
    peers,
    majority: majorityOf(store),
    retired: retiredNames(store),
    producers,
    ...files,
    outbox,
    parked: await readParked(store, outbox),
    troubledTasks: await readTroubled(store),
    warnings: warningsOf(store),
  };
  const shown = isLimited(scope) ? statusWithin(status, scope) : status;
  return { ...shown, findings: findingsOf(shown) };
}
