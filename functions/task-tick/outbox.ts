import { setMaxListeners } from 'node:events';
import { allFinished, sum } from '../../shared/base/arrays.ts';
import { backoffMs } from '../../shared/base/time.ts';
import type { EventContext } from '../../shared/events/channels.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { callTarget } from '../../shared/outbox/calls.ts';
import { findDue, loadDue, settle, targetsOf } from '../../shared/outbox/messages.ts';
import { leaseKeyOf, type Pause, readPauses, type Target } from '../../shared/outbox/target.ts';
import { type Job, type JobContext, runJob } from '../../shared/store/jobs.ts';
import type { Lease } from '../../shared/store/lease.ts';
import { later, type Store } from '../../shared/store/store.ts';

export interface OutboxContext extends EventContext, JobContext, Uses<'peers' | 'log'> {
  /** A message is parked once its target has refused it this often. */
  outboxAttempts: number;
}

interface Drained {
  delivered: number;
  more: boolean;
}

async function drain(node: OutboxContext, job: Job, lease: Lease, target: string, receiver: Target): Promise<Drained> {
  const { signal } = job;
  let pause = lease.cursor<Pause | null>('pause');
  let delivered = 0;
  // Each message of a batch listens.
  setMaxListeners(0, signal);
  await job.repeat(async (store) => {
    // One message is enough to find out whether a target is back.
    const messages = await loadDue(store, target, pause ? 1 : receiver.batch);
    if (messages.length === 0) return false;
    const startedAt = performance.now();
    const failures = await receiver.deliver(store, target, messages, signal);
    // A delivery that we broke off is no fault of the message.
    signal.throwIfAborted();
    await settle(store, messages, failures, node.outboxAttempts);
    delivered += failures.filter((failure) => !failure).length;
    const absence = failures.every((failure) => failure?.away) ? failures[0] : undefined;
    if (!absence && !pause) return true;
    if (absence && !pause) node.log.warn(`the outbox waits for ${target}: ${absence.message}`);
    const count = (pause?.failures ?? 0) + 1;
    const retryAt = later(store, performance.now() - startedAt + backoffMs(count));
    pause = absence ? { failures: count, retryAt, lastError: absence.message } : null;
    await lease.saveCursor('pause', pause);
    return !pause;
  });
  return { delivered, more: job.more };
}

/** Delivers what is due. Each target has its own lease, so one that hangs holds up no other, in this tick or the next. */
export async function drainOutbox(node: OutboxContext, store: Store): Promise<Drained> {
  const pauses = await readPauses(store, await targetsOf(store));
  const draining = [...pauses].map(async ([target, pause]) => {
    const [kind = ''] = target.split(':');
    // If this process does not know the target, another of the node may.
    const receiver = kind === 'node' ? callTarget(node) : node.destinations.get(target);
    if (!receiver || (pause && pause.retryAt > store.now) || (await findDue(store, target, 1)).length === 0)
      return null;
    return runJob(node, store, leaseKeyOf(target), (job, lease) => drain(node, job, lease, target, receiver));
  });
  const results = await allFinished(draining);
  return { delivered: sum(results, (result) => result?.delivered ?? 0), more: results.some((result) => result?.more) };
}
