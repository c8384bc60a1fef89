import { randomUUID } from 'node:crypto';
import type { Filter } from 'mongodb';
import { DropmeshError, hasCode } from '../errors.ts';
import { limits } from '../limits.ts';
import type { LeaseDoc } from './documents.ts';
import { later, type Store } from './store.ts';

/** The right to do one job, for a while, by the database's clock. Each grant of a key has a higher fence. */
export class Lease {
  /** Aborts once the lease is known to be lost. */
  readonly ended = new AbortController();
  readonly #store: Store;
  readonly #grant: LeaseDoc;

  private constructor(store: Store, grant: LeaseDoc) {
    this.#store = store;
    this.#grant = grant;
  }

  static async take(store: Store, key: string, leaseMs: number, owner: string = randomUUID()): Promise<Lease | null> {
    // An upsert's filter may not use $expr, so the condition is in each field.
    // The document is never deleted, or its fence would start again.
    const ifFree = (field: string, value: unknown): object => ({
      [field]: { $cond: [{ $lte: [{ $ifNull: ['$expiresAt', '$$NOW'] }, '$$NOW'] }, value, `$${field}`] },
    });
    const $set = {
      ...ifFree('owner', { $literal: owner }),
      ...ifFree('fence', { $add: [{ $ifNull: ['$fence', 0] }, 1] }),
      ...ifFree('expiresAt', { $add: ['$$NOW', leaseMs] }),
    };
    const grant = await store.leases
      .findOneAndUpdate({ _id: key }, [{ $set }], { upsert: true, returnDocument: 'after' })
      .catch((error) => (hasCode(error, '11000') ? null : Promise.reject(error)));
    return grant?.owner === owner ? new Lease(store, grant) : null;
  }

  get fence(): number {
    return this.#grant.fence;
  }

  get #stillOurs(): Filter<LeaseDoc> {
    const { _id, owner, fence } = this.#grant;
    return { _id, owner, fence, $expr: { $gt: ['$expiresAt', '$$NOW'] } };
  }

  async renew(leaseMs: number): Promise<boolean> {
    const update = [{ $set: { expiresAt: { $add: ['$$NOW', leaseMs] } } }];
    return (await this.#store.leases.updateOne(this.#stillOurs, update)).matchedCount === 1;
  }

  async release(): Promise<void> {
    await this.renew(0);
  }

  /** As the previous holder left it. */
  cursor<T>(name: string): T | undefined {
    return this.#grant.cursors?.[name] as T | undefined;
  }

  async saveCursor(name: string, value: unknown): Promise<void> {
    const update = { $set: { [`cursors.${name}`]: value } };
    const { matchedCount } = await this.#store.leases.updateOne(this.#stillOurs, update, this.#store.lazily);
    if (matchedCount === 0) this.ended.abort(leaseLost());
    this.ended.signal.throwIfAborted();
  }
}

function leaseLost(): DropmeshError {
  return new DropmeshError('busy', 'the lease ended before the work did');
}

/** Runs `work` under the lease and renews it meanwhile, or returns null if another holds it. */
export async function withLease<T>(
  store: Store,
  { key, leaseMs, signal }: { key: string; leaseMs: number; signal: AbortSignal },
  work: (lease: Lease, signal: AbortSignal) => Promise<T>,
): Promise<T | null> {
  const lease = await Lease.take(store, key, leaseMs);
  if (!lease) return null;
  const { ended } = lease;
  const stop = (): void => ended.abort(signal.reason);
  signal.addEventListener('abort', stop);
  if (signal.aborted) stop();
  let renewing = Promise.resolve();
  const timer = setInterval(() => {
    renewing = renewing.then(async () => {
      if (!ended.signal.aborted && !(await lease.renew(leaseMs).catch(() => false))) ended.abort(leaseLost());
    });
  }, leaseMs / 3);
  try {
    return await work(lease, ended.signal);
  } finally {
    clearInterval(timer);
    signal.removeEventListener('abort', stop);
    await renewing;
    // A lease that cannot be given up runs out by itself.
    await lease.release().catch(() => undefined);
  }
}

export const tickLeaseKey = 'mesh/sync-tick';

/** Whether a scheduler calls this node. */
export async function isTicking(store: Store): Promise<boolean> {
  return (
    (await store.leases.findOne({ _id: tickLeaseKey, expiresAt: { $gt: later(store, -limits.tickingMs) } })) !== null
  );
}
