import { limits } from '../base/limits.ts';
import type { OutboxStatus, ParkedMessage } from '../protocol/status.ts';
import { outboxIndex, type Store } from '../store/store.ts';
import { outboxOf, targetsOf } from './messages.ts';
import { readPauses } from './target.ts';

/** One line for each target that has messages. A count stops at `limit`. */
export async function readOutbox(store: Store, limit?: number): Promise<OutboxStatus[]> {
  const pauses = await readPauses(store, await targetsOf(store));
  const options = { hint: outboxIndex, limit };
  return Promise.all(
    [...pauses].map(async ([target, pause]) => {
      const waiting = { target, dueAt: { $gte: new Date(0) } };
      // The line is by due time. An old message is at its front while the target is away, and at its back if refused.
      const projection = { lastError: 1, createdAt: 1 };
      const first = await outboxOf(store).findOne(waiting, { sort: { dueAt: 1 }, projection });
      const last = await outboxOf(store).findOne(waiting, { sort: { dueAt: -1 }, projection });
      const since = first && last && Math.min(first.createdAt.getTime(), last.createdAt.getTime());
      return {
        target,
        waiting: await outboxOf(store).countDocuments(waiting, options),
        parked: await outboxOf(store).countDocuments({ target, dueAt: null }, options),
        lastError: pause?.lastError ?? last?.lastError ?? null,
        waitingSince: since ? new Date(since).toISOString() : null,
      };
    }),
  );
}

export async function readParked(store: Store, lines: OutboxStatus[]): Promise<ParkedMessage[]> {
  const targets = lines.filter(({ parked }) => parked > 0).map(({ target }) => target);
  if (targets.length === 0) return [];
  const options = { limit: limits.listedProblems, projection: { body: 0 } };
  const docs = await outboxOf(store)
    .find({ target: { $in: targets }, dueAt: null }, options)
    .toArray();
  return docs.map(({ _id: id, target, topic, createdAt, attempts, lastError = '' }) => {
    return { id, target, topic, createdAt: createdAt.toISOString(), attempts, lastError };
  });
}
