import { BatchSize } from '../http/client/batch-size.ts';
import type { Link } from '../mesh/link.ts';
import type { Part } from '../protocol/fragment.ts';
import type { Holder, Outcome } from '../protocol/reply.ts';
import { Deliveries } from '../store/deliveries.ts';
import type { Job } from '../store/jobs.ts';
import { loadBacklog } from '../store/read-fragments.ts';
import type { Store } from '../store/store.ts';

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
