import type { Target } from '../outbox/target.ts';
import type { MessageType } from '../protocol/events.ts';
import type { Store } from '../store/store.ts';

/** How many messages a channel has been given so far, and how far each of its readers has come. */
export interface Totals {
  produced: number;
  consumers: { name: string; consumed: number; lag: number }[];
}

export interface EventContext {
  /** By their targets in the outbox. */
  destinations: Map<string, Destination>;
}

/** Where events go: one webhook, or one Kafka cluster. */
export interface Destination extends Target {
  /** Fit to show: it has no credentials and no path. */
  address: string;
  /** The topic, or the webhook, that takes the messages of a type. */
  channelOf(type: MessageType): string;
  /** By channel. */
  measure(store: Store): Promise<Map<string, Totals>>;
  close(): Promise<void>;
}
