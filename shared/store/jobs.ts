import { limits } from '../base/limits.ts';
import type { Database } from './database.ts';
import { Lease, leaseLost } from './lease.ts';
import type { Store } from './store.ts';

export interface JobContext {
  database: Database;
  leaseMs: number;
  /** A job starts no new step after this long. */
  tickMs: number;
  /** Aborts when the process is told to stop. */
  stopping: AbortSignal;
}

/** Background work that is done in bounded steps, until its time is up. */
export class Job {
  /** Set when time ran out before some work did. */
  more = false;
  readonly signal: AbortSignal;
  readonly endsAt: number;
  readonly #database: Database;
  #store: Store;

  constructor(database: Database, store: Store, signal: AbortSignal, endsAt: number) {
    this.#database = database;
    this.#store = store;
    this.signal = signal;
    this.endsAt = endsAt;
  }

  /** Repeats `step` while it says that there is more. It runs at least once, so no job starves behind another. */
  async repeat(step: (store: Store) => Promise<boolean>): Promise<void> {
    for (;;) {
      this.signal.throwIfAborted();
      // Steps in quick succession share one look at the store's identity and clock.
      if (performance.now() - this.#store.openedAt > limits.storeViewMs) this.#store = await this.#database.open();
      if (!(await step(this.#store))) return;
      if (performance.now() < this.endsAt) continue;
      this.more = true;
      return;
    }
  }
}

/** One walk through all of a store, in many ticks. */
export interface Lap {
  startedAt: Date;
  endedAt?: Date;
}

/** Laps are an hour apart, and further in a store so large that they would take a twentieth of the time. */
export function isLapDue({ now }: Store, { startedAt, endedAt }: Lap): boolean {
  if (!endedAt) return false;
  return Math.abs(now.getTime() - endedAt.getTime()) > Math.max(limits.orphanMs, 20 * (+endedAt - +startedAt));
}

/** Runs `work` under the lease of `key` and renews that meanwhile, or returns null if another holds it. */
export async function runJob<T>(
  { database, leaseMs, tickMs, stopping }: JobContext,
  store: Store,
  key: string,
  work: (job: Job, lease: Lease) => Promise<T>,
): Promise<T | null> {
  const lease = await Lease.take(store, key, leaseMs);
  if (!lease) return null;
  const { ended } = lease;
  const stop = (): void => ended.abort(stopping.reason);
  stopping.addEventListener('abort', stop);
  if (stopping.aborted) stop();
  let renewing = Promise.resolve();
  const timer = setInterval(() => {
    renewing = renewing.then(async () => {
      if (!ended.signal.aborted && !(await lease.renew(leaseMs).catch(() => false))) ended.abort(leaseLost());
    });
  }, leaseMs / 3);
  try {
    return await work(new Job(database, store, ended.signal, performance.now() + tickMs), lease);
  } finally {
    clearInterval(timer);
    stopping.removeEventListener('abort', stop);
    await renewing;
    // A lease that cannot be given up runs out by itself.
    await lease.release().catch(() => undefined);
  }
}
