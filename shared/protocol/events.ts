import * as v from 'valibot';
import { ByteCount } from './file.ts';
import { FileInfo } from './listings.ts';
import { RunInfo } from './runs.ts';

export const MessageType = v.picklist(['index', 'reindex', 'unindex'], 'must be index, reindex or unindex');
export type MessageType = v.InferOutput<typeof MessageType>;

/** What a webhook or a Kafka topic gets. */
export const FileEvent = v.object({
  service: v.literal('dropmesh'),
  value: FileInfo,
  meta: v.object({ message_type: MessageType, id: v.string(), index: v.nullish(v.string(), null) }),
});
export type FileEvent = v.InferOutput<typeof FileEvent>;

/** What `--events run` adds. */
export const RunEvent = v.object({
  service: v.literal('dropmesh'),
  value: RunInfo,
  meta: v.object({ message_type: v.literal('run'), id: v.string(), index: v.null() }),
});
export type RunEvent = v.InferOutput<typeof RunEvent>;

export const EventKind = v.picklist(['file', 'run'], 'must be file or run');
export type EventKind = v.InferOutput<typeof EventKind>;

const AnyMessageType = v.picklist([...MessageType.options, 'run']);
export type AnyMessageType = v.InferOutput<typeof AnyMessageType>;

/** Files' messages are always possible, since a replay sends them. */
export function messageTypesFor(kinds: EventKind[]): readonly AnyMessageType[] {
  return kinds.includes('run') ? AnyMessageType.options : MessageType.options;
}

/** In the outbox, and behind the prefix in Kafka. */
export function topicOf(type: AnyMessageType): string {
  return type === 'run' ? 'run.complete' : `file.${type}`;
}

export const IndexName = v.pipe(
  v.string(),
  v.regex(/^[a-z0-9][a-z0-9._-]{0,199}$/, 'must be lower-case letters, digits, dots, dashes or underscores'),
);

/** Messages a second, lately. Null until there are two fresh samples. */
const Rate = v.nullable(v.number());

/** One Kafka topic, or one webhook. */
export const Channel = v.object({
  name: v.string(),
  /** In the outbox. */
  target: v.string(),
  address: v.string(),
  produced: v.nullable(ByteCount),
  producedRate: Rate,
  consumers: v.array(v.object({ name: v.string(), consumed: ByteCount, consumedRate: Rate, lag: ByteCount })),
  waiting: ByteCount,
  parked: ByteCount,
  lastError: v.nullable(v.string()),
  /** What this node has delivered, the last one first. */
  latest: v.array(
    v.object({ id: v.string(), type: AnyMessageType, producer: v.string(), filename: v.string(), at: v.string() }),
  ),
});
export type Channel = v.InferOutput<typeof Channel>;

/** The reply of /events. */
export const EventsStatus = v.object({
  channels: v.array(Channel),
  /** What the indexers could not use. Null without an index, and while it does not answer. */
  setAside: v.nullable(
    v.object({
      count: ByteCount,
      latest: v.array(v.object({ at: v.string(), reason: v.string(), message: v.string() })),
    }),
  ),
});
export type EventsStatus = v.InferOutput<typeof EventsStatus>;
