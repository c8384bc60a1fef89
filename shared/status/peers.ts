import type { Collection } from 'mongodb';
import { allFinished, groupBy } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { Uses } from '../mesh/context.ts';
import type { Link } from '../mesh/link.ts';
import { protocolVersion } from '../protocol/mesh-service.ts';
import { isLimited, type KeyScope } from '../protocol/scope.ts';
import { type Finding, type PeerStatus, Status } from '../protocol/status.ts';
import { later, ownCollection, type Peer, type Store } from '../store/store.ts';
import { findingsOf, problemsFirst } from './findings.ts';
import { readOwnStatus } from './own.ts';
import { findingsWithin } from './scope.ts';

/** What a peer's own status adds to this node's, or why it could not be read. */
interface Summary extends Pick<PeerStatus, 'buckets' | 'filesMissing' | 'outbox' | 'parked'> {
  findings: Finding[];
}

function summariesOf(store: Store): Collection<{ _id: string; at: Date; dueAt: Date; summary: Summary }> {
  return ownCollection(store, 'peerStatus');
}

const adviceByKind = {
  'bucket-shared': 'Give each node a bucket of its own, on a server of its own.',
  unknown: 'Ask that node itself, or read its log.',
  release: 'Upgrade it.',
};

function finding(
  store: Store,
  { name }: Pick<Peer, 'name'>,
  level: Finding['level'],
  kind: keyof typeof adviceByKind,
  message: string,
): Finding {
  return { level, kind, subject: name, node: store.name, message, advice: adviceByKind[kind], details: [] };
}

function bucketsOf({ places = [] }: Status): string[] {
  return places.flatMap(({ bucket }) => bucket ?? []);
}

function sharedBuckets(store: Store, own: Status, summaries: Summary[]): Finding[] {
  const buckets = [bucketsOf(own), ...summaries.map(({ buckets = [] }) => buckets)];
  const users = [store, ...store.peers].flatMap(({ name }, i) =>
    [...new Set(buckets[i])].map((bucket) => ({ name, bucket })),
  );
  return [...groupBy(users, ({ bucket }) => bucket)]
    .filter(([, { length }]) => length > 1)
    .map(([bucket, nodes]) => {
      const names = nodes.map(({ name }) => name).sort();
      const message = `nodes ${names.join(', ')} share the bucket ${bucket}, so their copies are not independent`;
      return finding(store, { name: bucket }, 'note', 'bucket-shared', message);
    });
}

async function askForSummary(store: Store, link: Link, timeoutMs?: number): Promise<Summary> {
  try {
    const status = await link.get(Status, '/status', { scope: 'node' }, timeoutMs);
    const { findings = findingsOf(status), refill, outbox, parked } = status;
    // Two names for one node are a finding of their own, and its findings would be listed twice.
    if (status.name === store.name) return { findings: [] };
    return { findings, buckets: bucketsOf(status), filesMissing: refill.filesMissing, outbox, parked };
  } catch (error) {
    if (!(error instanceof DropmeshError)) throw error;
    const message = `it is unknown how node ${link.peer.name} is: ${error.message}`;
    // A peer may be switched off on purpose, or serve only some functions.
    const level = error.code === 'peer_disabled' || error.code === 'not_found' ? 'note' : 'problem';
    return { findings: [finding(store, link.peer, level, 'unknown', message)] };
  }
}

/**
 * Ticks do this, so that /status need not wait for a peer. A status costs a busy peer dearly, so one that was well is
 * asked again only after a hundred times as long as its answer took.
 */
export async function refreshPeerStatus(store: Store, links: Link[]): Promise<void> {
  const notDue = await summariesOf(store).distinct('_id', {
    dueAt: { $gt: store.now, $lte: later(store, limits.peerStatusMs) },
    'summary.findings.level': { $ne: 'problem' },
  });
  const refresh = async (link: Link): Promise<void> => {
    const startedAt = performance.now();
    const summary = await askForSummary(store, link);
    const dueAt = later(store, Math.min(100 * (performance.now() - startedAt), limits.peerStatusMs));
    const doc = { at: store.now, dueAt, summary };
    await summariesOf(store).replaceOne({ _id: link.peer.name }, doc, { upsert: true, ...store.lazily });
  };
  await allFinished(links.filter(({ peer }) => !notDue.includes(peer.name)).map(refresh));
}

/** Every node finds a failing peer, or a watcher's trouble. The first to be listed speaks for all. */
function merged(own: Status, others: Finding[], now: Date): Finding[] {
  const reporting = own.producers.filter(
    ({ reportedAt }) => now.getTime() - Date.parse(reportedAt ?? '') < limits.reportStaleMs,
  );
  const isOutdated = ({ kind, subject }: Finding): boolean =>
    kind === 'watcher-silent' && reporting.some(({ name }) => name === subject);
  const finders = new Map<string, string>();
  return problemsFirst([...(own.findings ?? []), ...others.filter((one) => !isOutdated(one))]).filter(
    ({ kind, subject, node }) => {
      const key = `${kind} ${subject}`;
      return finders.set(key, finders.get(key) ?? node).get(key) === node;
    },
  );
}

/** This node's status, with the findings of all nodes. A peer is called only if no tick has asked it lately. */
export async function readMeshStatus(
  node: Uses<'database' | 'peers'>,
  store: Store,
  scope: KeyScope = {},
): Promise<Status> {
  const recent = await summariesOf(store)
    .find({ at: { $gt: later(store, -limits.tickingMs), $lte: later(store, limits.tickingMs) } })
    .toArray();
  const summaryOf = async (peer: Peer): Promise<Summary> => {
    // That it fails is a finding already.
    if (peer.failures && !peer.closed) return { findings: [] };
    const saved = peer.closed ? undefined : recent.find(({ _id }) => _id === peer.name);
    const summary = saved?.summary ?? (await askForSummary(store, node.peers.link(peer), limits.briefMs));
    return isLimited(scope) ? { findings: findingsWithin(summary.findings, scope) } : summary;
  };
  const [own, summaries] = await Promise.all([
    readOwnStatus(node.database, store, undefined, scope),
    allFinished(store.peers.map(summaryOf)),
  ]);
  const older = store.peers
    .filter(({ protocol = protocolVersion }) => protocol < protocolVersion)
    .map((peer) =>
      finding(store, peer, 'note', 'release', `node ${peer.name} runs an older release, so its tasks are not checked`),
    );
  return {
    ...own,
    peers: own.peers.map((peer, i) => {
      const { findings: _, ...summary } = summaries[i] as Summary;
      return { ...peer, ...summary };
    }),
    findings: merged(
      own,
      [...older, ...sharedBuckets(store, own, summaries), ...summaries.flatMap(({ findings }) => findings)],
      store.now,
    ),
  };
}
