import type { Collection } from 'mongodb';
import { groupBy } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Message } from '../outbox/messages.ts';
import type { Target } from '../outbox/target.ts';
import type { Channel, FileEvent, MessageType } from '../protocol/events.ts';
import { ownCollection, type Store } from '../store/store.ts';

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

/** What is shown of a topic or a webhook. Its loss costs only figures. */
export interface ChannelDoc {
  _id: string;
  /** By this node: into its outbox, and out of it. */
  saved?: number;
  delivered?: number;
  /** Both with the last one first. */
  latest?: Channel['latest'];
  samples?: (Totals & { at: Date })[];
  sampleError?: string | null;
}

export function channelsOf(store: Store): Collection<ChannelDoc> {
  return ownCollection(store, 'channels');
}

export function pushed<T>(items: T[]): { $each: T[]; $position: 0; $slice: number } {
  return { $each: items, $position: 0, $slice: limits.channelHistory };
}

export function withEvent({ body }: Message): { body: Buffer; event: FileEvent } {
  return { body, event: JSON.parse(body.toString()) };
}

export async function noteDelivered(
  store: Store,
  destination: Destination,
  sent: { event: FileEvent }[],
): Promise<void> {
  const events = sent.map(({ event }) => event);
  const at = new Date().toISOString();
  for (const [_id, group] of groupBy(events, ({ meta }) => destination.channelOf(meta.message_type))) {
    const latest = group.slice(-limits.channelHistory).map(({ meta, value: { producer, filename } }) => ({
      id: meta.id,
      type: meta.message_type,
      producer,
      filename,
      at,
    }));
    const update = { $inc: { delivered: group.length }, $push: { latest: pushed(latest.reverse()) } };
    await channelsOf(store).updateOne({ _id }, update, { upsert: true, ...store.lazily });
  }
}
