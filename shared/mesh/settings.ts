import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { duration, integer, section } from '../base/values.ts';
import { NodeName, NodeUrls, Secret } from '../protocol/file.ts';

/** How this node calls one peer. They are this node's own business, and never travel. */
export interface PeerSettings {
  /** A peer that is not enabled is never called. It stays a member, and counts in the majority. */
  enabled: boolean;
  /** Left out, this node's own full token. */
  token?: string;
  /** Idle connections that are kept for each URL. */
  pool: number;
  timeoutMs: number;
  /** With `announce`, the peer is not called before it has called this node. */
  connect: 'start' | 'announce';
  /** Of a lock that lives there, unless the request names one. */
  lockLeaseMs: number;
}

export interface AllPeerSettings {
  defaults: PeerSettings;
  byName: Map<string, Partial<PeerSettings>>;
}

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

export function settingsOf({ defaults, byName }: AllPeerSettings, name: string): PeerSettings {
  const own = byName.get(name);
  return own ? { ...defaults, ...own } : defaults;
}
