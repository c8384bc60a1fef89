import type { Store } from '../store/store.ts';
import type { Failure, Message } from './messages.ts';

/** Brings the outbox's messages to one kind of target. */
export interface Target {
  /** How many messages it takes at once. */
  batch: number;
  /** Resolves with what went wrong for each message, if anything did. */
  deliver(store: Store, target: string, messages: Message[], signal: AbortSignal): Promise<(Failure | undefined)[]>;
}
