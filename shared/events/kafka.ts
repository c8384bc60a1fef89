import type { EventEmitter } from 'node:events';
import type { Admin, BaseOptions } from '@platformatic/kafka';
import { sum } from '../base/arrays.ts';
import { hasCode, messageOf } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { AnyMessageType } from '../protocol/events.ts';
import { type EventKind, messageTypesFor, topicOf } from '../protocol/events.ts';
import type { Totals } from './channels.ts';
import type { KafkaOptions } from './options.ts';

type KafkaLibrary = typeof import('@platformatic/kafka');

let loading: Promise<KafkaLibrary> | undefined;

async function loadLibrary(): Promise<KafkaLibrary> {
  const library = await import('@platformatic/kafka');
  // A connection that is reset during its SASL login emits 'error' twice. The library hears only the first, and the
  // second would end the process.
  library.instancesChannel.subscribe((created) => {
    const { type, instance } = created as { type: string; instance: EventEmitter };
    if (type === 'connection') instance.on('error', () => undefined);
  });
  return library;
}

/** One cluster, and the topics of one deployment in it. */
export class Kafka {
  readonly options: BaseOptions;
  readonly topics: string[];
  readonly #prefix: string;

  constructor({ brokers, tls, sasl }: KafkaOptions, prefix: string, kinds: EventKind[] = []) {
    this.#prefix = prefix;
    this.topics = messageTypesFor(kinds).map((type) => this.topicOf(type));
    this.options = {
      clientId: 'dropmesh',
      bootstrapBrokers: brokers,
      timeout: limits.kafkaMs,
      // Enough for a leader that has just moved. After that, our callers start over with a new client.
      retries: 3,
      retryDelay: 3 * limits.backoffMinMs,
      ...(tls && { tls: {}, tlsServerName: true }),
      ...(sasl && { sasl }),
    };
  }

  load(): Promise<KafkaLibrary> {
    loading ??= loadLibrary();
    return loading;
  }

  topicOf(type: AnyMessageType): string {
    return `${this.#prefix}.${topicOf(type)}`;
  }

  /** With as many replicas as the cluster gives by default. */
  async makeTopics(admin: Admin): Promise<void> {
    const lacking = async (): Promise<string[]> => {
      const present = await admin.listTopics();
      return this.topics.filter((topic) => !present.includes(topic));
    };
    const topics = await lacking();
    if (topics.length === 0) return;
    await admin.createTopics({ topics, partitions: limits.kafkaPartitions, replicas: -1 }).catch(async (error) => {
      // Another process may have been quicker.
      if ((await lacking()).length > 0) throw error;
    });
  }
}

/** The library wraps its errors in layers that say only that something failed. */
export function kafkaTrouble(error: unknown): string {
  if (hasCode(error, 'PLT_KFK_UNSUPPORTED_COMPRESSION') && messageOf(error).includes('zstd'))
    return `Kafka: a topic has messages that are compressed with zstd, which Node.js ${process.versions.node} cannot read; run the indexer on 22.15 or later`;
  const inner = error instanceof AggregateError ? error.errors.at(-1) : error instanceof Error && error.cause;
  return inner ? kafkaTrouble(inner) : `Kafka: ${messageOf(error)}`;
}

const [earliest, latest] = [-2n, -1n];

/** By topic and partition. */
async function offsetsAt(admin: Admin, topics: string[], timestamp: bigint): Promise<Map<string, Map<number, number>>> {
  const metadata = await admin.metadata({ topics, forceUpdate: true });
  const wanted = topics.map((name) => ({
    name,
    partitions: (metadata.topics.get(name)?.partitions ?? []).map((_, partitionIndex) => ({
      partitionIndex,
      timestamp,
    })),
  }));
  const found = await admin.listOffsets({ topics: wanted });
  return new Map(
    topics.map((topic) => {
      // Each broker answers for its own partitions.
      const partitions = found.filter(({ name }) => name === topic).flatMap(({ partitions }) => partitions);
      return [topic, new Map(partitions.map(({ partitionIndex, offset }) => [partitionIndex, Number(offset)]))];
    }),
  );
}

export async function measure(admin: Admin, topics: string[]): Promise<Map<string, Totals>> {
  // Without a list of types, the library asks only for classic groups. A share group has no offsets.
  const listed = [...(await admin.listGroups({ types: [] })).values()];
  const names = listed.flatMap(({ id, protocolType }) => (protocolType === 'share' ? [] : id)).slice(0, limits.page);
  const groups = names.length > 0 ? await admin.listConsumerGroupOffsets({ groups: names }) : [];
  const [starts, ends] = [await offsetsAt(admin, topics, earliest), await offsetsAt(admin, topics, latest)];
  return new Map(
    [...ends].map(([topic, partitions]) => {
      const produced = sum(partitions.values(), (offset) => offset);
      // A group that reads one of our topics may have yet to commit anything in another.
      const readers = groups.filter((group) => group.topics.some(({ name }) => topics.includes(name)));
      const consumers = readers.map(({ groupId: name, topics: read }) => {
        const commits = read.find(({ name }) => name === topic)?.partitions ?? [];
        const consumed = sum(partitions, ([partition, end]) => {
          const committed = Number(
            commits.find(({ partitionIndex }) => partitionIndex === partition)?.committedOffset ?? 0,
          );
          return Math.min(Math.max(committed, starts.get(topic)?.get(partition) ?? 0), end);
        });
        return { name, consumed, lag: produced - consumed };
      });
      return [topic, { produced, consumers }];
    }),
  );
}

/** The group's offsets that lie outside their partitions, each with that partition's start. */
export async function strayOffsets(
  admin: Admin,
  topics: string[],
  group: string,
): Promise<{ topic: string; partition: number; offset: bigint }[]> {
  const [commits] = await admin.listConsumerGroupOffsets({ groups: [group] });
  const [starts, ends] = [await offsetsAt(admin, topics, earliest), await offsetsAt(admin, topics, latest)];
  return (commits?.topics ?? []).flatMap(({ name: topic, partitions }) =>
    partitions.flatMap(({ partitionIndex: partition, committedOffset }) => {
      const [start, end] = [starts, ends].map((offsets) => offsets.get(topic)?.get(partition));
      if (start === undefined || end === undefined || committedOffset < 0) return [];
      return committedOffset < start || committedOffset > end ? [{ topic, partition, offset: BigInt(start) }] : [];
    }),
  );
}
