import type { Collection } from 'mongodb';
import { groupBy, sum } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { type Message, outboxOf, readOutbox } from '../outbox/messages.ts';
import type { Target } from '../outbox/target.ts';
import type { AnyMessageType } from '../protocol/events.ts';
import {
  type Channel,
  type EventKind,
  type FileEvent,
  messageTypesFor,
  type RunEvent,
  topicOf,
} from '../protocol/events.ts';
import { later, outboxIndex, ownCollection, type Store } from '../store/store.ts';

/** How many messages a channel has been given so far, and how far each of its readers has come. */
export interface Totals {
  produced: number;
  consumers: { name: string; consumed: number; lag: number }[];
}

export interface EventContext {
  /** By their targets in the outbox. */
  destinations: Map<string, Destination>;
  eventKinds: EventKind[];
}

/** Where events go: one webhook, or one Kafka cluster. */
export interface Destination extends Target {
  /** Fit to show: it has no credentials and no path. */
  address: string;
  /** The topic, or the webhook, that takes the messages of a type. */
  channelOf(type: AnyMessageType): string;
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

export function withEvent({ body }: Message): { body: Buffer; event: FileEvent | RunEvent } {
  return { body, event: JSON.parse(body.toString()) };
}

export async function noteDelivered(
  store: Store,
  destination: Destination,
  sent: { event: FileEvent | RunEvent }[],
): Promise<void> {
  const events = sent.map(({ event }) => event);
  const at = new Date().toISOString();
  for (const [_id, group] of groupBy(events, ({ meta }) => destination.channelOf(meta.message_type))) {
    const latest = group.slice(-limits.channelHistory).map(({ meta, value }) => ({
      id: meta.id,
      type: meta.message_type,
      producer: value.producer,
      filename: 'name' in value ? value.name : value.filename,
      at,
    }));
    const update = { $inc: { delivered: group.length }, $push: { latest: pushed(latest.reverse()) } };
    await channelsOf(store).updateOne({ _id }, update, { upsert: true, ...store.lazily });
  }
}

function flowOf(
  store: Store,
  { samples = [] }: Partial<ChannelDoc>,
): Pick<Channel, 'produced' | 'producedRate' | 'consumers'> {
  const fresh = samples.filter(({ at }) => at >= later(store, -limits.tickingMs));
  const [now, then] = [fresh[0], fresh.at(-1)];
  const seconds = now && then ? (now.at.getTime() - then.at.getTime()) / 1000 : 0;
  // A count falls when its topic is made anew.
  const rate = (count = 0, before = 0): number | null =>
    seconds > 0 ? Number((Math.max(count - before, 0) / seconds).toPrecision(3)) : null;
  return {
    produced: now?.produced ?? null,
    producedRate: rate(now?.produced, then?.produced),
    consumers: (now?.consumers ?? []).map((consumer) => {
      const before = then?.consumers.find(({ name }) => name === consumer.name);
      return { ...consumer, consumedRate: rate(consumer.consumed, before?.consumed) };
    }),
  };
}

/** Each topic and webhook, from the store alone: a broker that is away does not hold this up. */
export async function readChannels({ destinations, eventKinds }: EventContext, store: Store): Promise<Channel[]> {
  if (destinations.size === 0) return [];
  const [docs, outbox] = await Promise.all([channelsOf(store).find().toArray(), readOutbox(store, 1)]);
  const lists = [...destinations].map(async ([target, { address, channelOf }]) => {
    const $group = { _id: { topic: '$topic', waiting: { $gt: ['$dueAt', null] } }, count: { $sum: 1 } };
    const counts = await outboxOf(store)
      .aggregate<{ _id: { topic: string; waiting: boolean }; count: number }>(
        [{ $match: { target } }, { $limit: limits.scrapeKeys }, { $group }],
        { hint: outboxIndex },
      )
      .toArray();
    return [...groupBy(messageTypesFor(eventKinds), channelOf)].map(([name, types]): Channel => {
      const doc: Partial<ChannelDoc> = docs.find(({ _id }) => _id === name) ?? {};
      const own = counts.filter(({ _id }) => types.some((type) => _id.topic === topicOf(type)));
      return {
        name,
        target,
        address,
        ...flowOf(store, doc),
        waiting: sum(own, ({ _id, count }) => (_id.waiting ? count : 0)),
        parked: sum(own, ({ _id, count }) => (_id.waiting ? 0 : count)),
        lastError: outbox.find((line) => line.target === target)?.lastError ?? doc.sampleError ?? null,
        latest: doc.latest ?? [],
      };
    });
  });
  return (await Promise.all(lists)).flat();
}
