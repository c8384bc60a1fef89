import type { NodeContext } from '../../node/context.ts';
import { allFinished } from '../../shared/base/arrays.ts';
import { greet, introduce } from '../../shared/mesh/greet.ts';
import { Link } from '../../shared/mesh/link.ts';
import { announce, sendBacklog } from '../../shared/replication/deliver.ts';
import { mend } from '../../shared/replication/mend.ts';
import { sweep } from '../../shared/replication/sweep.ts';
import { refreshPeerStatus } from '../../shared/status/peers.ts';
import { Shift } from '../../shared/store/jobs.ts';
import { tickLeaseKey, withLease } from '../../shared/store/lease.ts';
import { forgetRetired } from '../../shared/store/members.ts';
import { isBackedOff, notePeerAnswer } from '../../shared/store/peer-state.ts';
import type { Peer, Store } from '../../shared/store/store.ts';
import { purge } from '../../shared/store/tombstones.ts';
import { hashBareFile } from './hashing.ts';
import { expire } from './retention.ts';

interface Counts {
  /** Fragments of the backlog, once for each peer that took them. */
  sent: number;
  /** Files of which the sweep taught this store or a peer something. */
  swept: number;
  /** Fragments fetched into unfinished or damaged files. */
  mended: number;
}

export type TickResult = { ran: false } | ({ ran: true; more: boolean; failing: string[] } & Counts);

/** All that a tick does with one peer, most urgent first. */
async function visit(shift: Shift, store: Store, peer: Peer, counts: Counts): Promise<void> {
  await new Link(shift.node, peer, shift.signal).attempt(store, async (link) => {
    const own = await introduce(store, peer.name);
    const greeting = await greet(store, link, own);
    // A peer that refuses fragments, as a full one does, must still hear of deletions: they make its room.
    await link.attempt(store, async () => {
      await sendBacklog(shift, link, counts);
      await notePeerAnswer(store, peer, greeting);
    });
    // A retired node hands over what it still owes, and takes no other part.
    if (store.outside) return;
    const calm = await announce(shift, link);
    await sweep(shift, link, greeting.storeId, calm, counts);
    // Else whichever was behind would go on saying so, should the other fall silent now.
    if (own.untold + greeting.untold > 0) await greet(store, link);
    if (!greeting.needsMending) return;
    const { mended, more } = await link.mesh.mend(null);
    counts.mended += mended;
    shift.more ||= more;
  });
}

export async function tick(node: NodeContext): Promise<TickResult> {
  const store = await node.database.open();
  const job = { key: tickLeaseKey, leaseMs: node.settings.leaseMs, signal: node.stopping };
  const result = await withLease(store, job, async (lease, signal): Promise<TickResult> => {
    const shift = new Shift(node, store, lease, signal);
    const counts = { sent: 0, swept: 0, mended: 0 };
    const { retainMs } = node.settings;
    if (retainMs !== undefined && !store.outside) await shift.repeat((store) => expire(store, retainMs));
    const due = store.peers.filter((peer) => !isBackedOff(store, peer));
    await allFinished(due.map((peer) => visit(shift, store, peer, counts)));
    await shift.repeat(async (store) => (await purge(store)).more);
    const { mended, more } = await mend(node, signal, shift.endsAt);
    counts.mended += mended;
    await shift.repeat(hashBareFile);
    await shift.repeat(forgetRetired);
    await store.meta.updateOne({ _id: 'store' }, { $currentDate: { lastSync: true } }, store.lazily);
    const answering = due.filter((peer) => !peer.failures && !peer.closed);
    await allFinished(answering.map((peer) => refreshPeerStatus(store, new Link(node, peer, signal))));
    const failing = store.peers.filter((peer) => peer.failures).map((peer) => peer.name);
    return { ran: true, ...counts, more: more || shift.more, failing };
  });
  return result ?? { ran: false };
}
