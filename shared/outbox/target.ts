import { readGrant } from '../store/lease.ts';
import type { Store } from '../store/store.ts';
import type { Failure, Message } from './messages.ts';

/** Brings the outbox's messages to one kind of target. */
export interface Target {
  /** How many messages it takes at once. */
  batch: number;
  /** Resolves with what went wrong for each message, if anything did. */
  deliver(store: Store, target: string, messages: Message[], signal: AbortSignal): Promise<(Failure | undefined)[]>;
}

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
  const grants = await Promise.all(targets.map((target) => readGrant(store, leaseKeyOf(target))));
  return new Map(targets.map((target, i) => [target, (grants[i]?.cursors?.pause ?? undefined) as Pause | undefined]));
}
