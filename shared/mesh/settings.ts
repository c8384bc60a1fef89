import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { Timetable } from '../base/timetable.ts';
import { duration, integer, section } from '../base/values.ts';
import { NodeName, NodeUrls, Secret } from '../protocol/file.ts';
import type { PeerSettings } from '../store/store.ts';

export const defaultPeerSettings: PeerSettings = {
  enabled: true,
  pool: 64,
  timeoutMs: limits.requestMs,
  connect: 'start',
  lockLeaseMs: 5 * 60_000,
};

export const PeerTimeout = duration(1, limits.peerTimeoutMs);
export const PeerConnect = v.picklist(['start', 'announce'], 'must be start or announce');
export const LockLease = duration(limits.lockLeaseMinMs, limits.lockLeaseMaxMs);

const PeerConfig = v.pipe(
  section({
    urls: v.optional(NodeUrls),
    enabled: v.optional(v.boolean()),
    token: v.optional(Secret),
    bandwidth: v.optional(Timetable),
    proxy: v.optional(v.boolean()),
    pool: v.optional(integer(1, limits.connections)),
    timeout: v.optional(PeerTimeout),
    connect: v.optional(PeerConnect),
    lockLease: v.optional(LockLease),
  }),
  v.transform(({ timeout, lockLease, ...rest }) => ({
    ...rest,
    ...(timeout && { timeoutMs: timeout }),
    ...(lockLease && { lockLeaseMs: lockLease }),
  })),
);

/** The section `peers` of the configuration file. */
export const PeersConfig = v.optional(v.record(NodeName, PeerConfig), {});
