import { groupBy } from '../../shared/base/arrays.ts';
import { limits } from '../../shared/base/limits.ts';
import { type EventContext, readChannels } from '../../shared/events/channels.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { filesByState, type Reading, seriesOf } from '../../shared/metrics/scrape.ts';
import { KeyInfo } from '../../shared/protocol/access-keys.ts';
import type { Channel } from '../../shared/protocol/events.ts';
import type { KeyScope } from '../../shared/protocol/scope.ts';
import type { Status } from '../../shared/protocol/status.ts';
import { readOwnStatus } from '../../shared/status/own.ts';
import { readKeys, stateOfKey } from '../../shared/store/access-keys.ts';
import { countFiles, oldestInBacklog } from '../../shared/store/problems.ts';
import type { Store } from '../../shared/store/store.ts';

async function channelGauges(node: EventContext, store: Store): Promise<Reading[]> {
  const channels = await readChannels(node, store);
  const each = seriesOf(channels, ({ name }) => ({ channel: name }));
  const consumers = channels.flatMap(({ name, consumers }) => consumers.map((one) => ({ ...one, channel: name })));
  const eachConsumer = seriesOf(consumers, ({ channel, name }) => ({ channel, consumer: name }));
  const ageOf = ({ latest: [last] }: Channel): number | null =>
    last ? Math.max(Date.now() - Date.parse(last.at), 0) / 1000 : null;
  return [
    [
      'dropmesh_events_produced_per_second',
      'Messages that a topic or webhook was given lately.',
      each((channel) => channel.producedRate),
    ],
    [
      'dropmesh_events_consumed_per_second',
      'Messages that a consumer took lately.',
      eachConsumer((one) => one.consumedRate),
    ],
    ['dropmesh_events_lag', 'Messages that a consumer has yet to take.', eachConsumer((one) => one.lag)],
    ['dropmesh_events_waiting', 'Messages in the outbox for a topic or webhook.', each((channel) => channel.waiting)],
    [
      'dropmesh_events_parked',
      'Messages that a topic or webhook refused until they were parked.',
      each((channel) => channel.parked),
    ],
    ['dropmesh_events_latest_age_seconds', 'Time since this node last delivered a message.', each(ageOf)],
  ];
}

/** By the database's clock, so that Prometheus's need not agree with it. */
function secondsSince(store: Store, time: Date = store.now): number {
  return Math.max(store.now.getTime() - time.getTime(), 0) / 1000;
}

function statusGauges(status: Status): Reading[] {
  const { storedBytes, freeBytes, full, behind, refill, trash, scoped, findings = [] } = status;
  const problems = groupBy(
    findings.filter(({ level }) => level === 'problem'),
    ({ kind }) => kind,
  );
  return [
    [
      'dropmesh_problems',
      "This node's own findings that need someone.",
      [...problems].map(([kind, { length }]) => [{ kind }, length]),
    ],
    ['dropmesh_behind', "Whether this node's list may lack files of the mesh.", Boolean(behind)],
    ['dropmesh_files_missing', 'Files that a peer holds and this node has yet to fetch.', refill.filesMissing],
    ['dropmesh_stored_bytes', "Size of the store's data.", scoped ? undefined : storedBytes],
    ['dropmesh_trash_files', 'Deleted files whose bytes this node still keeps.', trash?.files],
    ['dropmesh_trash_bytes', 'Plain size of the files in the trash.', trash?.bytes],
    ['dropmesh_files_unfinished', 'Files known here and not held whole: uploads, refill and damage.', refill.filesLeft],
    [
      'dropmesh_files_short_of_copies',
      'Complete files that fewer than a majority of the nodes hold.',
      status.filesShortOfCopies,
    ],
    ['dropmesh_free_bytes', "Room left on the store's disk.", freeBytes],
    ['dropmesh_store_full', 'Whether fragments are refused for lack of room.', full],
  ];
}

function placeGauges({ places = [] }: Status): Reading[] {
  const each = seriesOf(places, ({ target, role }) => ({ target, role }));
  return [
    ['dropmesh_blobs_up', 'Whether a folder or a bucket can be used.', each(({ error }) => !error)],
    ['dropmesh_blobs_bytes', "This node's bytes in a folder or a bucket.", each(({ bytes }) => bytes)],
    ['dropmesh_blobs_free_bytes', "Room left on a folder's disk.", each(({ freeBytes }) => freeBytes)],
  ];
}

async function syncGauges(store: Store, { peers }: Status): Promise<Reading[]> {
  const backlogs = await Promise.all(
    peers.map(async ({ name, backlog }) => ({ name, count: backlog, oldest: await oldestInBacklog(store, name) })),
  );
  const eachPeer = seriesOf(store.peers, ({ name }) => ({ peer: name }));
  const eachBacklog = seriesOf(backlogs, ({ name }) => ({ peer: name }));
  return [
    [
      'dropmesh_last_tick_age_seconds',
      'Time since a tick last finished.',
      store.lastSync && secondsSince(store, store.lastSync),
    ],
    [
      'dropmesh_peer_up',
      'Whether the last call to a peer worked.',
      eachPeer(({ failures, lastSeen }) => (failures ? false : lastSeen && true)),
    ],
    [
      'dropmesh_peer_protocol',
      'The protocol version of a peer, as of its last greeting.',
      eachPeer((peer) => peer.protocol),
    ],
    ['dropmesh_backlog_fragments', 'Fragments that a peer has yet to be sent.', eachBacklog(({ count }) => count)],
    [
      'dropmesh_backlog_age_seconds',
      'Age of the oldest fragment that a peer has yet to be sent.',
      eachBacklog(({ oldest }) => secondsSince(store, oldest)),
    ],
  ];
}

async function keyGauges(store: Store): Promise<Reading[]> {
  const byState = groupBy(await readKeys(store), (key) => stateOfKey(store, key));
  const { options: states } = KeyInfo.entries.state;
  return [
    [
      'dropmesh_keys',
      'Keys that this node knows.',
      states.map((state) => [{ state }, byState.get(state)?.length ?? 0]),
    ],
  ];
}

async function fileGauges(store: Store): Promise<Reading[]> {
  const { oldestShort, damaged, conflicting } = await countFiles(store);
  return [
    [
      'dropmesh_files_short_age_seconds',
      'Age of the oldest file that is short of copies.',
      secondsSince(store, oldestShort),
    ],
    ['dropmesh_files_damaged', 'Files that await repair.', damaged],
    ['dropmesh_files_conflicting', 'Files for which a peer holds other bytes.', conflicting],
  ];
}

function producerGauges(store: Store, { producers }: Status): Reading[] {
  const ages = producers.flatMap((one) =>
    one.reportedAt ? [{ ...one, age: secondsSince(store, new Date(one.reportedAt)) }] : [],
  );
  // An old report says nothing of the folder as it is now.
  const recent = ages.filter(({ age }) => age * 1000 <= limits.reportStaleMs);
  return [
    [
      'dropmesh_producer_report_age_seconds',
      'Time since a watcher last reported to this node.',
      ages.map(({ name: producer, age }) => [{ producer }, age]),
    ],
    [
      'dropmesh_producer_files',
      "Files in a watcher's folder, by its last report.",
      recent.flatMap((one) => filesByState(one, { producer: one.name })),
    ],
    [
      'dropmesh_producer_error',
      'Whether a watcher reports that it cannot use its folder.',
      recent.map(({ name: producer, error }) => [{ producer }, error !== null]),
    ],
  ];
}

function outboxGauges({ outbox }: Status): Reading[] {
  const each = seriesOf(outbox, ({ target }) => ({ target }));
  return [
    ['dropmesh_outbox_waiting', 'Messages that a target has yet to take.', each((line) => line.waiting)],
    [
      'dropmesh_outbox_parked',
      'Messages that a target refused until they were set aside.',
      each((line) => line.parked),
    ],
  ];
}

/** The node's state as its store has it, which is the same for every process of the node. */
export async function readGauges(node: Uses<'database'> & EventContext, scope: KeyScope): Promise<Reading[]> {
  const { database } = node;
  const store = await database.open(limits.storeSelectMs);
  const status = await readOwnStatus(database, store, limits.scrapeKeys, scope);
  if (status.scoped) return [...statusGauges(status), ...producerGauges(store, status)];
  const groups = await Promise.all([
    syncGauges(store, status),
    fileGauges(store),
    keyGauges(store),
    channelGauges(node, store),
  ]);
  return [
    ...statusGauges(status),
    ...placeGauges(status),
    ...producerGauges(store, status),
    ...outboxGauges(status),
    ...groups.flat(),
  ];
}
