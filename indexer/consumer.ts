import type { Consumer, Message } from '@platformatic/kafka';
import { pause } from '../shared/alarm.ts';
import { backoffMs } from '../shared/backoff.ts';
import { type Kafka, kafkaTrouble } from '../shared/events/kafka.ts';
import { limits } from '../shared/limits.ts';
import type { Logger } from '../shared/log.ts';
import type { Indexer } from './indexer.ts';

export interface Subscription {
  kafka: Kafka;
  group: string;
  indexer: Indexer;
  log: Logger;
  signal: AbortSignal;
}

/** Resolves when the index has them all, however long it is away. */
async function takeAll({ indexer, signal }: Subscription, messages: Message[]): Promise<void> {
  for (let failures = 1; ; failures++) {
    // After a failure, one message is enough to find out whether it has passed.
    const tried = failures % 2 === 1 ? messages : messages.slice(0, 1);
    const results = await Promise.allSettled(tried.map(({ value }) => indexer.take(value ?? Buffer.alloc(0))));
    messages = messages.filter((_, i) => results[i]?.status !== 'fulfilled');
    if (messages.length === 0) return;
    await pause(backoffMs(failures), signal);
    signal.throwIfAborted();
  }
}

async function follow(subscription: Subscription, consumer: Consumer, onJoined: () => void): Promise<void> {
  const { kafka, signal } = subscription;
  const stream = await consumer.consume({
    topics: kafka.topics,
    mode: 'committed',
    fallbackMode: 'earliest',
    autocommit: false,
  });
  onJoined();
  const end = (error?: Error): void => void stream.destroy(error);
  const stop = (): void => end();
  consumer.on('error', end);
  signal.addEventListener('abort', stop);
  try {
    signal.throwIfAborted();
    for await (const first of stream) {
      const batch = [first];
      while (batch.length < limits.kafkaBatch && stream.readableLength > 0) batch.push(stream.read());
      await takeAll(subscription, batch);
      const lasts = new Map(batch.map((message) => [`${message.topic} ${message.partition}`, message]));
      const offsets = [...lasts.values()].map(({ topic, partition, offset }) => ({
        topic,
        partition,
        offset: offset + 1n,
        leaderEpoch: -1,
      }));
      await consumer.commit({ offsets });
    }
  } finally {
    signal.removeEventListener('abort', stop);
  }
}

/** Reads the topics until the signal. After any failure it starts over, from the committed offsets. */
export async function consume(subscription: Subscription): Promise<void> {
  const { kafka, group: groupId, log, signal } = subscription;
  const { Admin, Consumer } = await kafka.load();
  // The partitions of an indexer that has died go to the others after this long.
  const timing = {
    sessionTimeout: limits.kafkaMs,
    rebalanceTimeout: limits.kafkaMs,
    heartbeatInterval: 1000,
    maxWaitTime: 500,
  };
  for (let failures = 0; !signal.aborted; ) {
    const admin = new Admin(kafka.options);
    // Joining waits for the other members, for up to the rebalance timeout.
    const consumer = new Consumer({ ...kafka.options, requestTimeout: 3 * limits.kafkaMs, groupId, ...timing });
    try {
      await kafka.makeTopics(admin);
      await follow(subscription, consumer, () => {
        log.info(`reading ${kafka.topics.join(', ')} in the group ${groupId}`);
        failures = 0;
      });
    } catch (error) {
      if (failures === 0 && !signal.aborted) log.warn(kafkaTrouble(error));
    }
    const closed = Promise.allSettled([admin.close(), consumer.close(true)]);
    await Promise.race([closed, pause(limits.greetingMs, new AbortController().signal)]);
    await pause(backoffMs(++failures), signal);
  }
}
