import { limits } from '../../shared/limits.ts';
import { Deliveries } from '../../shared/peers/deliveries.ts';
import { exchange } from '../../shared/peers/exchange.ts';
import type { Link } from '../../shared/peers/link.ts';
import type { Shift } from '../../shared/peers/shift.ts';
import { loadParts } from '../../shared/store/read-fragments.ts';
import { pendingIndex } from '../../shared/store/setup.ts';
import { later } from '../../shared/store/store.ts';

/** Sends the peer, batch after batch, the fragments that producers gave to this node. */
export function sendBacklog(shift: Shift, link: Link, counts: { sent: number }): Promise<void> {
  const { name } = link.peer;
  return shift.repeat(async (store) => {
    const filter = { pending: name, notBefore: { $not: { $gt: store.now } } };
    const selection = { filter, hint: pendingIndex, maxCount: shift.node.settings.syncBatch };
    const { parts, unusable, cut } = await loadParts(store, selection);
    const deliveries = new Deliveries();
    deliveries.giveUp(name, unusable);
    if (parts.length > 0) deliveries.add(name, parts, await link.send(store, parts));
    // A crash before this sends the batch again, which is harmless.
    await deliveries.record(store);
    counts.sent += deliveries.sent;
    return cut !== undefined;
  });
}

/** Tells the peer which files were completed, damaged or deleted here since it last heard. */
export function announce(shift: Shift, link: Link): Promise<void> {
  return shift.repeat(async (store) => {
    const beingForwarded = { state: 'complete', notBefore: { $gt: store.now } } as const;
    const options = { hint: pendingIndex, limit: limits.cataloguePage, batchSize: limits.page };
    const files = await store.files.find({ pending: link.peer.name, $nor: [beingForwarded] }, options).toArray();
    if (files.length === 0) return false;
    await exchange(
      store,
      link,
      files.map((file) => file._id),
      files,
    );
    // While files pour in, telling a peer that it is not their only holder can wait.
    const fresh = later(store, -limits.freshMs);
    return files.length === limits.cataloguePage && files.some(({ state, at }) => state !== 'complete' || at < fresh);
  });
}
