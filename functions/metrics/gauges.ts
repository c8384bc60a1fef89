import { hasCode } from '../../shared/errors.ts';
import { limits } from '../../shared/limits.ts';
import { filesByState, type Reading } from '../../shared/metrics/scrape.ts';
import type { NodeContext } from '../../shared/node.ts';
import { readOutbox } from '../../shared/outbox/summary.ts';
import type { Database } from '../../shared/store/database.ts';
import { later, peerNames, type Store } from '../../shared/store/store.ts';
import { countFiles, readBacklog, readReports } from './census.ts';
import { channelGauges } from './channels.ts';

/** By the database's clock, so that Prometheus's need not agree with it. */
function secondsSince(store: Store, time: Date = store.now): number {
  return Math.max(store.now.getTime() - time.getTime(), 0) / 1000;
}

async function spaceGauges(database: Database, store: Store): Promise<Reading[]> {
  const { storedBytes, freeBytes } = await database.space(store);
  const full = await database.checkRoom(store).then(
    () => false,
    (error) => hasCode(error, 'store_full') || Promise.reject(error),
  );
  return [
    ['dropmesh_stored_bytes', "Size of the store's data.", storedBytes],
    ['dropmesh_free_bytes', "Room left on the store's disk.", freeBytes],
    ['dropmesh_store_full', 'Whether fragments are refused for lack of room.', full],
  ];
}

async function syncGauges(store: Store): Promise<Reading[]> {
  const backlogs = await Promise.all(
    peerNames(store).map(async (peer) => ({ peer, ...(await readBacklog(store, peer)) })),
  );
  return [
    [
      'dropmesh_last_tick_age_seconds',
      'Time since a tick last finished.',
      store.lastSync && secondsSince(store, store.lastSync),
    ],
    [
      'dropmesh_peer_up',
      'Whether the last call to a peer worked.',
      store.peers.map(({ name, failures, lastSeen }) => [{ peer: name }, failures ? false : lastSeen && true]),
    ],
    [
      'dropmesh_backlog_fragments',
      'Fragments that a peer has yet to be sent.',
      backlogs.map(({ peer, count }) => [{ peer }, count]),
    ],
    [
      'dropmesh_backlog_age_seconds',
      'Age of the oldest fragment that a peer has yet to be sent.',
      backlogs.map(({ peer, oldest }) => [{ peer }, secondsSince(store, oldest)]),
    ],
  ];
}

async function fileGauges(store: Store): Promise<Reading[]> {
  const { unfinished, short, damaged, conflicting } = await countFiles(store);
  return [
    ['dropmesh_files_unfinished', 'Files known here and not held whole: uploads, refill and damage.', unfinished],
    ['dropmesh_files_short_of_copies', 'Complete files that fewer than a majority of the nodes hold.', short.count],
    [
      'dropmesh_files_short_age_seconds',
      'Age of the oldest file that is short of copies.',
      secondsSince(store, short.oldest),
    ],
    ['dropmesh_files_damaged', 'Files that await repair.', damaged],
    ['dropmesh_files_conflicting', 'Files for which a peer holds other bytes.', conflicting],
  ];
}

async function producerGauges(store: Store): Promise<Reading[]> {
  const reports = await readReports(store);
  // An old report says nothing of the folder as it is now.
  const recent = reports.filter(({ at }) => at >= later(store, -limits.reportStaleMs));
  return [
    [
      'dropmesh_producer_report_age_seconds',
      'Time since a watcher last reported to this node.',
      reports.map(({ _id: producer, at }) => [{ producer }, secondsSince(store, at)]),
    ],
    [
      'dropmesh_producer_files',
      "Files in a watcher's folder, by its last report.",
      recent.flatMap(({ _id: producer, report }) => filesByState(report, { producer })),
    ],
    [
      'dropmesh_producer_error',
      'Whether a watcher reports that it cannot use its folder.',
      recent.map(({ _id: producer, report }) => [{ producer }, report.error !== null]),
    ],
  ];
}

async function outboxGauges(store: Store): Promise<Reading[]> {
  const lines = await readOutbox(store, limits.scrapeKeys);
  return [
    [
      'dropmesh_outbox_waiting',
      'Messages that a target has yet to take.',
      lines.map(({ target, waiting }) => [{ target }, waiting]),
    ],
    [
      'dropmesh_outbox_parked',
      'Messages that a target refused until they were set aside.',
      lines.map(({ target, parked }) => [{ target }, parked]),
    ],
  ];
}

/** The node's state as its store has it, which is the same for every process of the node. */
export async function readGauges(node: NodeContext): Promise<Reading[]> {
  const { database } = node;
  const store = await database.open(limits.storeSelectMs);
  const groups = [
    spaceGauges(database, store),
    syncGauges(store),
    fileGauges(store),
    producerGauges(store),
    outboxGauges(store),
    channelGauges(node, store),
  ];
  return (await Promise.all(groups)).flat();
}
