import { limits } from '../base/limits.ts';
import { BatchSize } from '../http/client/batch-size.ts';
import type { Link } from '../mesh/link.ts';
import { Deliveries } from '../store/deliveries.ts';
import type { FileDoc } from '../store/documents.ts';
import type { Shift } from '../store/jobs.ts';
import { loadParts } from '../store/read-fragments.ts';
import { pendingIndex } from '../store/setup.ts';
import { isFresh, later, type Store } from '../store/store.ts';
import { exchange } from './exchange.ts';

/** Sends the peer, batch after batch, the fragments that producers gave to this node. */
export function sendBacklog(shift: Shift, link: Link, counts: { sent: number }): Promise<void> {
  const { name } = link.peer;
  const size = new BatchSize();
  return shift.repeat(async (store) => {
    const filter = { pending: name, notBefore: { $not: { $gt: store.now } } };
    const selection = { filter, hint: pendingIndex, maxCount: shift.node.settings.syncBatch, maxBytes: size.bytes };
    const { parts, unusable, cut } = await loadParts(store, selection);
    const deliveries = new Deliveries();
    deliveries.giveUp(name, unusable);
    if (parts.length > 0) deliveries.add(name, parts, await size.time(() => link.send(store, parts)));
    // A crash before this sends the batch again, which is harmless.
    await deliveries.record(store);
    counts.sent += deliveries.sent;
    return cut !== undefined && parts.length + unusable.length > 0;
  });
}

/** Completions are still pouring in, and none of these has waited long. */
function canWait(store: Store, files: Pick<FileDoc, 'state' | 'at'>[]): boolean {
  const overdue = later(store, -limits.newsWaitMs);
  return (
    files.some(({ at }) => isFresh(store, at)) && files.every(({ state, at }) => state === 'complete' && at > overdue)
  );
}

/**
 * Tells the peer which files were completed, damaged or deleted here since it last heard. Storing comes first: if a
 * whole page of that news can wait, it does, and the result is false.
 */
export async function announce(shift: Shift, link: Link): Promise<boolean> {
  let calm = true;
  await shift.repeat(async (store) => {
    const beingForwarded = { state: 'complete', notBefore: { $gt: store.now } } as const;
    // Two nodes that have the same news for each other start at opposite ends, and so tell each piece once.
    const sort = { _id: store.name < link.peer.name ? 1 : -1 } as const;
    const options = {
      sort,
      hint: pendingIndex,
      limit: limits.cataloguePage,
      batchSize: limits.page,
      projection: { state: 1, at: 1 },
    };
    const files = await store.files.find({ pending: link.peer.name, $nor: [beingForwarded] }, options).toArray();
    const full = files.length === limits.cataloguePage;
    calm = !full || !canWait(store, files);
    if (calm && files.length > 0)
      await exchange(
        store,
        link,
        files.map((file) => file._id),
      );
    return calm && full;
  });
  return calm;
}
