import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { digits, integer, section } from '../base/values.ts';
import { ByteCount, NodeName, text } from './file.ts';
import type { Service } from './service.ts';

export const LockName = v.object({
  node: NodeName,
  // A URL cannot carry these two as a part of its path.
  key: v.pipe(text(limits.lockKeyBytes), v.notValues(['.', '..'], 'must not be . or ..')),
});
export type LockName = v.InferOutput<typeof LockName>;

const Owner = text(limits.producerBytes);
const Fence = digits(1, Number.MAX_SAFE_INTEGER);
const LeaseMs = integer(limits.lockLeaseMinMs, limits.lockLeaseMaxMs);
const RequestId = v.optional(text(128));

export const LockRequest = section({
  owner: Owner,
  waitMs: v.optional(integer(0, limits.lockWaitMs), 0),
  leaseMs: v.optional(LeaseMs),
  requestId: RequestId,
});
export const RenewRequest = section({ owner: Owner, fence: Fence, leaseMs: v.optional(LeaseMs) });
export const UnlockQuery = v.object({ owner: Owner, fence: Fence, requestId: RequestId });

/** A grant. `count` is how often its owner has entered, and `leaseMs` how long it was sure to last when it was made. */
export const Lock = v.object({
  node: v.string(),
  key: v.string(),
  owner: v.string(),
  fence: ByteCount,
  expiresAt: v.string(),
  count: ByteCount,
  leaseMs: ByteCount,
});
export type Lock = v.InferOutput<typeof Lock>;

/** A lock as anyone sees it. While it is free it has no owner, and its fence is that of the last grant, or 0. */
export const LockState = v.object({
  ...v.omit(Lock, ['leaseMs']).entries,
  owner: v.nullable(v.string()),
  expiresAt: v.nullable(v.string()),
});
export type LockState = v.InferOutput<typeof LockState>;

/** How a node passes a request on to the lock's home. */
export const locksService = {
  name: 'mesh-locks',
  right: 'full',
  methods: {
    lock: { input: v.object({ ...LockName.entries, ...LockRequest.entries, leaseMs: LeaseMs }), output: Lock },
    renew: { input: v.object({ ...LockName.entries, ...RenewRequest.entries, leaseMs: LeaseMs }), output: Lock },
    unlock: { input: v.object({ ...LockName.entries, ...UnlockQuery.entries }), output: LockState },
    show: { input: LockName, output: LockState },
  },
} satisfies Service;
