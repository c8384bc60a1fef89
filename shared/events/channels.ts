import type { Collection } from 'mongodb';
import { groupBy } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Message } from '../outbox/messages.ts';
import type { Channel, FileEvent } from '../protocol/events.ts';
import type { Store } from '../store/store.ts';
import { ownCollection } from '../store/store.ts';
import type { Destination, Totals } from './destination.ts';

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

export function eventIn({ body }: Message): FileEvent {
  return JSON.parse(body.toString());
}

export async function noteDelivered(store: Store, destination: Destination, events: FileEvent[]): Promise<void> {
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
