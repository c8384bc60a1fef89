import { allFinished } from '../../shared/base/arrays.ts';
import { unlessAway } from '../../shared/blobs/watched-place.ts';
import type { Budget } from '../../shared/http/server/body.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { greet, introduce } from '../../shared/mesh/greet.ts';
import type { TickResult } from '../../shared/protocol/tick.ts';
import { announce } from '../../shared/replication/exchange.ts';
import { type MendContext, mend } from '../../shared/replication/mend.ts';
import { finishRestores } from '../../shared/replication/restores.ts';
import { sweep } from '../../shared/replication/sweep.ts';
import { sendBacklog } from '../../shared/replication/transfer.ts';
import { refreshPeerStatus } from '../../shared/status/peers.ts';
import { pruneAudit } from '../../shared/store/audit.ts';
import { type Job, type JobContext, runJob } from '../../shared/store/jobs.ts';
import { type Lease, noteTick, tickLeaseKey } from '../../shared/store/lease.ts';
import { forgetRetired } from '../../shared/store/members.ts';
import { isBackedOff, notePeerAnswer } from '../../shared/store/peer-state.ts';
import { backlogFor } from '../../shared/store/read-fragments.ts';
import { expire } from '../../shared/store/retention.ts';
import { isFresh, type Peer, peerNames, type Store } from '../../shared/store/store.ts';
import { hashBareFile } from './hashing.ts';
import { purgeDeleted } from './purge.ts';

interface Counts {
  /** Fragments of the backlog, once for each peer that took them. */
  sent: number;
  /** Files of which the sweep taught this store or a peer something. */
  swept: number;
  /** Fragments fetched into unfinished or damaged files. */
  mended: number;
}

export interface TickContext extends MendContext, JobContext, Uses<'log'> {
  /** Fragments in one batch. */
  syncBatch: number;
  retainMs?: number;
  auditRetainMs: number;
  budget: Budget;
}

/** All that a tick does with one peer, most urgent first. */
async function visit(
  node: TickContext,
  job: Job,
  lease: Lease,
  store: Store,
  peer: Peer,
  counts: Counts,
): Promise<void> {
  await node.peers.link(peer, job.signal).attempt(store, async (link) => {
    const own = await introduce(store, peer.name);
    const greeting = await greet(store, link, own);
    // A peer that refuses fragments, as a full one does, must still hear of deletions: they make its room.
    await link.attempt(store, async () => {
      await sendBacklog(job, link, node.syncBatch, counts);
      await notePeerAnswer(store, peer, greeting);
    });
    // A retired node hands over what it still owes, and takes no other part.
    if (store.outside) return;
    const { calm, told } = await announce(job, link);
    await sweep(job, lease, link, greeting.storeId, calm, counts);
    // Else whichever was behind would go on saying so, should the other fall silent now.
    if (calm && (own.untold || greeting.untold) && (told || counts.swept > 0)) await greet(store, link);
    if (!greeting.needsMending) return;
    const { mended, more } = await link.mesh.mend(null);
    counts.mended += mended;
    job.more ||= more;
  });
}

/** Storing comes first. Finding no work costs a tick as much as some hundred small files do. */
async function canWait({ budget }: TickContext, store: Store): Promise<boolean> {
  if (!budget.isInUse || !store.idleSync || !isFresh(store, store.idleSync)) return false;
  return (await backlogFor(store, peerNames(store), 1)) === 0;
}

export async function tick(node: TickContext): Promise<TickResult> {
  const store = await node.database.open();
  if (await canWait(node, store)) return { ran: false };
  const result = await runJob(node, store, tickLeaseKey, async (job, lease): Promise<TickResult> => {
    const { signal, endsAt } = job;
    const counts = { sent: 0, swept: 0, mended: 0 };
    const { retainMs } = node;
    if (retainMs !== undefined && !store.outside) await job.repeat((store) => expire(store, retainMs));
    const due = store.peers.filter((peer) => !isBackedOff(store, peer));
    await allFinished(due.map((peer) => visit(node, job, lease, store, peer, counts)));
    if (!store.outside && !store.noDelete) await job.repeat((store) => finishRestores(node, store));
    await purgeDeleted(node, job, store);
    await job.repeat((store) => pruneAudit(store, node.auditRetainMs));
    const { mended, more } = await mend({ ...node, stopping: signal, tickMs: endsAt - performance.now() });
    counts.mended += mended;
    await unlessAway(job.repeat(hashBareFile));
    await job.repeat(forgetRetired);
    const failing = store.peers.filter((peer) => peer.failures).map((peer) => peer.name);
    await noteTick(store, !more && !job.more && failing.length + counts.mended + counts.swept === 0);
    const answering = due.filter((peer) => !peer.failures && !peer.closed);
    await refreshPeerStatus(
      store,
      answering.map((peer) => node.peers.link(peer, signal)),
    );
    return { ran: true, ...counts, more: more || job.more, failing };
  });
  return result ?? { ran: false };
}
