import type { Store } from '../store/store.ts';

/** Why, and until when, a target that was away is left alone. It is kept as a cursor of the target's lease. */
export interface Pause {
  failures: number;
  retryAt: Date;
  lastError: string;
}

export function leaseKeyOf(target: string): string {
  return `mesh/outbox/${target}`;
}

export async function readPauses(store: Store, targets: string[]): Promise<Map<string, Pause | undefined>> {
  if (targets.length === 0) return new Map();
  const leases = await store.leases.find({ _id: { $in: targets.map(leaseKeyOf) } }).toArray();
  const pauseOf = (target: string): unknown => leases.find(({ _id }) => _id === leaseKeyOf(target))?.cursors?.pause;
  return new Map(targets.map((target) => [target, (pauseOf(target) ?? undefined) as Pause | undefined]));
}
