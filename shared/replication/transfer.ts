import { limits } from '../base/limits.ts';
import { BatchSize } from '../http/client/batch-size.ts';
import { readReply } from '../http/client/client.ts';
import type { Uses } from '../mesh/context.ts';
import type { Link } from '../mesh/link.ts';
import { decodeBatch } from '../protocol/batch.ts';
import type { Part } from '../protocol/fragment.ts';
import type { Cut, Want } from '../protocol/mesh-service.ts';
import { asBuffer } from '../protocol/msgpack.ts';
import type { Holder, Outcome } from '../protocol/reply.ts';
import { Deliveries, tookFragment } from '../store/deliveries.ts';
import type { Job } from '../store/jobs.ts';
import { put } from '../store/put.ts';
import { loadBacklog } from '../store/read-fragments.ts';
import type { Store } from '../store/store.ts';
import type { Origin } from '../store/write-fragments.ts';

/** Sends one batch, and adds what the peer did with it to `deliveries`. All bytes that are pushed go this way. */
export async function push(
  store: Store,
  link: Link,
  parts: Part[],
  deliveries: Deliveries,
): Promise<[Holder, Outcome[]]> {
  const reply = await link.send(store, parts);
  deliveries.add(link.peer.name, parts, reply);
  return [{ node: link.peer.name, storeId: reply.storeId }, reply.files];
}

/** Sends the peer, batch after batch, the fragments that producers gave to this node. */
export function sendBacklog(job: Job, link: Link, maxFragments: number, counts: { sent: number }): Promise<void> {
  const { name } = link.peer;
  const size = new BatchSize();
  return job.repeat(async (store) => {
    const { parts, unusable, cut } = await loadBacklog(store, name, maxFragments, size.bytes);
    const deliveries = new Deliveries();
    deliveries.giveUp(name, unusable);
    if (parts.length > 0) await size.time(() => push(store, link, parts, deliveries));
    // A crash before this sends the batch again, which is harmless.
    await deliveries.record(store);
    counts.sent += deliveries.sent;
    return cut !== undefined && parts.length + unusable.length > 0;
  });
}

/** What is left of `wants`, which are sorted by id and index, after one step over their first page. */
export function restOf(wants: Want[], cut: Cut): Want[] {
  if (!cut) return wants.slice(limits.filePage);
  return wants
    .filter(({ id, last }) => id > cut.id || (id === cut.id && last > cut.index))
    .map((want) => (want.id === cut.id ? { ...want, first: Math.max(want.first, cut.index + 1) } : want));
}

/** Stores fragments that were pulled from a peer, and resolves with how many were taken. */
export async function storePulled(
  { metrics }: Uses<'metrics'>,
  store: Store,
  parts: Part[],
  origin: Origin,
): Promise<number> {
  const outcomes = await put(store, parts, origin);
  const taken = parts.flatMap(({ fragments }, i) =>
    fragments.filter(({ index }) => tookFragment(outcomes[i] as Outcome, index)),
  );
  metrics.repairs.inc(taken.length);
  return taken.length;
}

/** Fetches one batch of `wants`. `rest` is what the peer did not get to. All bytes that are pulled go this way. */
export async function pull(link: Link, wants: Want[], maxBytes: number): Promise<{ parts: Part[]; rest: Want[] }> {
  const { batch, cut } = await link.mesh.pull({ wants: wants.slice(0, limits.filePage), maxBytes });
  const parts = readReply(`node ${link.peer.name}`, () => decodeBatch(asBuffer(batch)));
  return { parts, rest: restOf(wants, cut) };
}
