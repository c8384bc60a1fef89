import type { EventEmitter } from 'node:events';
import type { Admin, BaseOptions } from '@platformatic/kafka';
import { messageOf } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { MessageType } from '../protocol/events.ts';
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

  constructor({ brokers, tls, sasl }: KafkaOptions, prefix: string) {
    this.#prefix = prefix;
    this.topics = MessageType.options.map((type) => this.topicOf(type));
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

  topicOf(type: MessageType): string {
    return `${this.#prefix}.file.${type}`;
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
  const inner = error instanceof AggregateError ? error.errors.at(-1) : error instanceof Error && error.cause;
  return inner ? kafkaTrouble(inner) : `Kafka: ${messageOf(error)}`;
}
