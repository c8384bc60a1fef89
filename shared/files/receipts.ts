import { allFinished } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Uses } from '../mesh/context.ts';
import type { Link } from '../mesh/link.ts';
import { isWhole, type Part } from '../protocol/fragment.ts';
import type { Holder, Outcome } from '../protocol/reply.ts';
import { push } from '../replication/transfer.ts';
import { Deliveries } from '../store/deliveries.ts';
import { peersInOrder } from '../store/peer-state.ts';
import { loadRanges } from '../store/read-fragments.ts';
import type { Store } from '../store/store.ts';
import { deletedError } from '../store/tombstones.ts';

/** One part on its way to enough stores. */
interface Progress {
  /** Without its manifest, unless this store holds the file whole. */
  part: Part;
  local: Outcome;
  /** By storeId: the stores that took the part or, if it has a manifest, confirmed the whole file. */
  stores: Map<string, Holder>;
  pushed: number;
  deleted: boolean;
  obstacles: string[];
}

/** One batch of what the peer said it lacks, so that a receipt never waits for a tick. */
async function missingParts(store: Store, behind: { part: Part; outcome: Outcome }[]): Promise<Part[]> {
  const wants = behind.flatMap(({ part: { id }, outcome: { missing = [] } }) =>
    missing.map(([first, last]) => ({ id, first, last })),
  );
  if (wants.length === 0) return [];
  const manifests = new Map(behind.map(({ part }) => [part.id, part.manifest]));
  const { parts } = await loadRanges(store, wants.slice(0, limits.filePage));
  return parts.map((part) => ({ ...part, manifest: manifests.get(part.id) }));
}

async function copyTo(store: Store, link: Link, wanting: Progress[], deliveries: Deliveries): Promise<true> {
  const parts = wanting.map(({ part }) => part);
  const [holder, outcomes] = await push(store, link, parts, deliveries);
  const results = wanting.map((progress, i) => ({
    progress,
    part: progress.part,
    holder,
    outcome: outcomes[i] as Outcome,
  }));

  const catchUp = await missingParts(store, results);
  if (catchUp.length > 0) {
    const [holder, outcomes] = await push(store, link, catchUp, deliveries);
    catchUp.forEach(({ id, fragments }, i) => {
      const result = results.find(({ part }) => part.id === id && part.manifest);
      if (!result) return;
      Object.assign(result, { holder, outcome: outcomes[i] });
      if (result.outcome.error?.code !== 'conflict') result.progress.pushed += fragments.length;
    });
  }

  for (const { progress, holder, outcome } of results) {
    const twin = progress.stores.get(holder.storeId);
    if (outcome.error?.code === 'deleted') progress.deleted = true;
    else if (outcome.error) progress.obstacles.push(`${holder.node}: ${outcome.error.message}`);
    else if (twin) progress.obstacles.push(`${holder.node} and ${twin.node} are the same store`);
    else if (outcome.receipt || !progress.part.manifest) progress.stores.set(holder.storeId, holder);
  }
  return true;
}

/** A receipt is given here, and only if `copies` distinct stores have confirmed the whole file. */
function receiptOrRefusal(
  store: Store,
  { local, stores, pushed, deleted, obstacles }: Progress,
  copies: number,
): Outcome {
  const { receipt, ...rest } = local;
  if (deleted && !store.noDelete) return { id: local.id, state: 'deleted', error: deletedError().body };
  if (local.error) return local;
  if (stores.size >= copies) return { ...rest, receipt: receipt && { ...receipt, stores: [...stores.values()] } };
  const members = store.peers.length + 1;
  const reasons =
    members < copies ? [`the mesh has ${members} node${members > 1 ? 's' : ''}`, ...obstacles] : obstacles;
  const message = `only ${stores.size} of ${copies} copies: ${reasons.join('; ') || 'a peer has deleted the file'}`;
  return { ...rest, pushed, error: { code: 'short_of_copies', message } };
}

/** The peers that `forward` asks before any other. */
export function firstWave(store: Store, copies: number): string[] {
  return peersInOrder(store)
    .slice(0, copies - 1)
    .map((peer) => peer.name);
}

/** Brings what this store took to `copies` distinct stores, asking as few peers as will do, several at a time. */
export async function forward(
  node: Uses<'peers'>,
  store: Store,
  parts: Part[],
  outcomes: Outcome[],
  copies: number,
): Promise<Outcome[]> {
  const all = parts.map((part, i): Progress => {
    const local = outcomes[i] as Outcome;
    const stores = new Map([[store.storeId, { node: store.name, storeId: store.storeId }]]);
    const manifest = local.receipt && part.manifest;
    return { part: { ...part, manifest }, local, stores, pushed: 0, deleted: false, obstacles: [] };
  });
  const sendable = all.filter(({ part, local }) => {
    return (!local.error || local.error.code === 'incomplete') && (part.manifest || part.fragments.length > 0);
  });
  const deliveries = new Deliveries();
  deliveries.reserved(parts.filter((part) => !isWhole(part)));
  const wholeFiles = all.map(({ part }) => part).filter(isWhole);
  for (const name of firstWave(store, copies)) deliveries.presumed(name, wholeFiles);
  const peers = peersInOrder(store);
  while (peers.length > 0) {
    const wanting = sendable.filter(({ stores, deleted }) => stores.size < copies && !deleted);
    if (wanting.length === 0) break;
    const wave = peers.splice(0, copies - Math.min(...wanting.map(({ stores }) => stores.size)));
    await allFinished(
      wave.map(async (peer) => {
        if (await node.peers.link(peer).attempt(store, (link) => copyTo(store, link, wanting, deliveries))) return;
        for (const { obstacles } of wanting) obstacles.push(`${peer.name}: ${peer.closed ?? peer.lastError}`);
      }),
    );
  }
  await deliveries.record(store);
  return all.map((progress) => receiptOrRefusal(store, progress, copies));
}
