import { limits } from '../base/limits.ts';
import { readReply } from '../http/client/client.ts';
import type { Uses } from '../mesh/context.ts';
import type { Link } from '../mesh/link.ts';
import { decodeBatch } from '../protocol/batch.ts';
import type { Part } from '../protocol/fragment.ts';
import type { Cut, Want } from '../protocol/mesh-service.ts';
import { asBuffer } from '../protocol/msgpack.ts';
import type { Outcome } from '../protocol/reply.ts';
import { tookFragment } from '../store/deliveries.ts';
import { put } from '../store/put.ts';
import type { Store } from '../store/store.ts';
import type { Origin } from '../store/write-fragments.ts';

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
