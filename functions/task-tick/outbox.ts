import { setMaxListeners } from 'node:events';
import type { NodeContext } from '../../node/context.ts';
import { allFinished, sum } from '../../shared/base/arrays.ts';
import { backoffMs } from '../../shared/base/backoff.ts';
import { callCourier } from '../../shared/outbox/calls.ts';
import { findDue, loadDue, settle, targetsOf } from '../../shared/outbox/messages.ts';
import { leaseKeyOf, type Pause, readPauses } from '../../shared/outbox/pauses.ts';
import type { Courier } from '../../shared/outbox/target.ts';
import { Shift } from '../../shared/store/jobs.ts';
import { withLease } from '../../shared/store/lease.ts';
import { later, type Store } from '../../shared/store/store.ts';

interface Drained {
  delivered: number;
  more: boolean;
}

async function drain(shift: Shift, target: string, courier: Courier): Promise<Drained> {
  const { node, lease, signal } = shift;
  let pause = lease.cursor<Pause | null>('pause');
  let delivered = 0;
  // Each message of a batch listens.
  setMaxListeners(0, signal);
  await shift.repeat(async (store) => {
    // One message is enough to find out whether a target is back.
    const messages = await loadDue(store, target, pause ? 1 : courier.batch);
    if (messages.length === 0) return false;
    const startedAt = performance.now();
    const failures = await courier.deliver(store, target, messages, signal);
    // A delivery that we broke off is no fault of the message.
    signal.throwIfAborted();
    await settle(store, messages, failures, node.settings.outboxAttempts);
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
  return { delivered, more: shift.more };
}

/** Delivers what is due. Each target has its own lease, so one that hangs holds up no other, in this tick or the next. */
export async function drainOutbox(node: NodeContext, store: Store): Promise<Drained> {
  const pauses = await readPauses(store, await targetsOf(store));
  const lanes = [...pauses].map(async ([target, pause]) => {
    const [kind = ''] = target.split(':');
    // Without a courier here, it may be that another process of the node has one.
    const courier = kind === 'node' ? callCourier(node) : node.extensions.destinations.get(target);
    if (!courier || (pause && pause.retryAt > store.now) || (await findDue(store, target, 1)).length === 0) return null;
    const job = { key: leaseKeyOf(target), leaseMs: node.settings.leaseMs, signal: node.stopping };
    return withLease(store, job, (lease, signal) => drain(new Shift(node, store, lease, signal), target, courier));
  });
  const results = await allFinished(lanes);
  return { delivered: sum(results, (result) => result?.delivered ?? 0), more: results.some((result) => result?.more) };
}
