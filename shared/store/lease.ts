import { randomUUID } from 'node:crypto';
import type { Filter } from 'mongodb';
import { DropmeshError, hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { core } from './collections.ts';
import type { LeaseDoc } from './documents.ts';
import { later, type Store } from './store.ts';

/** Who has a key, or had it last. */
export type Grant = Omit<LeaseDoc, '_id' | 'requests'>;

/** A grant that was given up stays so, even if the clock is set back. */
const isLive = { $and: [{ $gt: ['$expiresAt', '$$NOW'] }, { $ne: ['$count', 0] }] };

/** Never earlier than it was: the owner may have entered before, and count on that. */
function extended(leaseMs: number): object {
  return { $max: ['$expiresAt', { $add: ['$$NOW', leaseMs] }] };
}

/** The grant's `count` and `requests` after one more step in or out. A request that it has seen changes neither. */
function counted(step: 1 | -1, requestId?: string): { count: object; requests: unknown } {
  const count = { $add: [{ $ifNull: ['$count', 1] }, step] };
  if (requestId === undefined) return { count, requests: '$requests' };
  const [id, requests] = [{ $literal: `${step}:${requestId}` }, { $ifNull: ['$requests', []] }];
  const ifNew = (value: object, field: string): object => ({ $cond: [{ $in: [id, requests] }, field, value] });
  return {
    count: ifNew(count, '$count'),
    requests: ifNew({ $slice: [{ $concatArrays: [requests, [id]] }, -limits.lockRequests] }, '$requests'),
  };
}

/** The right to do one job, for a while, by the database's clock. Each grant of a key has a higher fence. */
export class Lease {
  /** Aborts once the lease is known to be lost. */
  readonly ended = new AbortController();
  readonly #store: Store;
  readonly #grant: Pick<LeaseDoc, '_id' | 'owner' | 'fence' | 'cursors'>;

  /** Stands for a grant that was made earlier. Each use checks that it still holds. */
  constructor(store: Store, key: string, grant: Pick<Grant, 'owner' | 'fence' | 'cursors'>) {
    this.#store = store;
    this.#grant = { ...grant, _id: key };
  }

  /** Takes the key if it is free, or enters again if `owner` has it. Resolves with the grant, whoever has it. */
  static async enter(store: Store, key: string, leaseMs: number, owner: string, requestId?: string): Promise<LeaseDoc> {
    // An upsert's filter may not use $expr, so the condition is in each field.
    // The document is never deleted, or its fence would start again.
    const isOurs = { $eq: ['$owner', { $literal: owner }] };
    const choose = (field: string, anew: unknown, again: unknown = `$${field}`): object => ({
      [field]: { $cond: [isLive, { $cond: [isOurs, again, `$${field}`] }, anew] },
    });
    const { count, requests } = counted(1, requestId);
    const $set = {
      ...choose('owner', { $literal: owner }),
      ...choose('fence', { $add: [{ $ifNull: ['$fence', 0] }, 1] }),
      ...choose('expiresAt', { $add: ['$$NOW', leaseMs] }, extended(leaseMs)),
      ...choose('count', 1, count),
      ...choose('requests', requestId === undefined ? '$$REMOVE' : { $literal: [`1:${requestId}`] }, requests),
    };
    const grant = await store[core].leases
      .findOneAndUpdate({ _id: key }, [{ $set }], { upsert: true, returnDocument: 'after' })
      // Another request made the document in the same moment.
      .catch((error) => (hasCode(error, '11000') ? null : Promise.reject(error)));
    return grant ?? Lease.enter(store, key, leaseMs, owner, requestId);
  }

  static async take(store: Store, key: string, leaseMs: number): Promise<Lease | null> {
    const owner = randomUUID();
    const grant = await Lease.enter(store, key, leaseMs, owner);
    return grant.owner === owner ? new Lease(store, key, grant) : null;
  }

  get fence(): number {
    return this.#grant.fence;
  }

  get #stillOurs(): Filter<LeaseDoc> {
    const { _id, owner, fence } = this.#grant;
    return { _id, owner, fence, $expr: isLive };
  }

  /** This and `release` resolve with the grant as it is then, or with null if it had ended. */
  renew(leaseMs: number): Promise<LeaseDoc | null> {
    const update = [{ $set: { expiresAt: extended(leaseMs) } }];
    return this.#store[core].leases.findOneAndUpdate(this.#stillOurs, update, { returnDocument: 'after' });
  }

  /** The key is free once the owner has left as often as it entered. */
  async release(requestId?: string): Promise<LeaseDoc | null> {
    const { _id, owner, fence } = this.#grant;
    const { leases } = this.#store[core];
    const ended = { expiresAt: { $cond: [{ $gt: ['$count', 0] }, '$expiresAt', '$$NOW'] } };
    const update = [{ $set: counted(-1, requestId) }, { $set: ended }];
    const grant = await leases.findOneAndUpdate(this.#stillOurs, update, { returnDocument: 'after' });
    return (
      grant ?? (requestId === undefined ? null : leases.findOne({ _id, owner, fence, requests: `-1:${requestId}` }))
    );
  }

  /** As the previous holder left it. */
  cursor<T>(name: string): T | undefined {
    return this.#grant.cursors?.[name] as T | undefined;
  }

  async saveCursor(name: string, value: unknown): Promise<void> {
    const update = { $set: { [`cursors.${name}`]: value } };
    const { matchedCount } = await this.#store[core].leases.updateOne(this.#stillOurs, update, this.#store.lazily);
    if (matchedCount === 0) this.ended.abort(leaseLost());
    this.ended.signal.throwIfAborted();
  }
}

export function leaseLost(): DropmeshError {
  return new DropmeshError('busy', 'the lease ended before the work did');
}

export function readGrant(store: Store, key: string): Promise<Grant | null> {
  return store[core].leases.findOne({ _id: key });
}

/** Removes this key's lease and those of the keys below it. Their fences start again, so none may be used any more. */
export async function removeLeases(store: Store, key: string): Promise<void> {
  await store[core].leases.deleteMany({ $or: [{ _id: key }, { _id: { $gt: `${key}/`, $lt: `${key}0` } }] });
}

export const tickLeaseKey = 'mesh/sync-tick';

/** A tick is `idle` if it has found all in order. */
export async function noteTick(store: Store, idle: boolean): Promise<void> {
  await store[core].meta.updateOne(
    { _id: 'store' },
    { $currentDate: { lastSync: true }, $set: { idle } },
    store.lazily,
  );
}

/** Whether a scheduler calls this node. */
export async function isTicking(store: Store): Promise<boolean> {
  return (
    (await store[core].leases.findOne({ _id: tickLeaseKey, expiresAt: { $gt: later(store, -limits.tickingMs) } })) !==
    null
  );
}
