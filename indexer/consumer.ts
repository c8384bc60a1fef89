import { setTimeout as sleep } from 'node:timers/promises';
import type { Admin, Consumer, Message } from '@platformatic/kafka';
import { limits } from '../shared/base/limits.ts';
import type { Logger } from '../shared/base/log.ts';
import { backoffMs, pause } from '../shared/base/time.ts';
import { type Kafka, kafkaTrouble, strayOffsets } from '../shared/events/kafka.ts';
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

/** A topic that is made anew has the same name, and another id. */
async function identityOf(admin: Admin, topics: string[]): Promise<string> {
  const metadata = await admin.metadata({ topics, forceUpdate: true });
  return topics.map((topic) => metadata.topics.get(topic)?.id).join();
}

async function follow(subscription: Subscription, admin: Admin, consumer: Consumer): Promise<void> {
  const { kafka, group, log, signal } = subscription;
  const { topics } = kafka;
  const commit = (offsets: { topic: string; partition: number; offset: bigint }[]): Promise<void> =>
    consumer.commit({ offsets: offsets.map((offset) => ({ ...offset, leaderEpoch: -1 })) });
  await kafka.makeTopics(admin);
  const identity = await identityOf(admin, topics);
  // The library would stop at these for good. A new group has no offsets, and may have no coordinator yet.
  const strays = await strayOffsets(admin, topics, group).catch(() => []);
  consumer.topics.trackAll(...topics);
  await consumer.joinGroup({});
  if (strays.length > 0) {
    log.warn('Kafka no longer has some messages that were not indexed; a reindex task brings them back');
    await commit(strays);
  }
  const stream = await consumer.consume({ topics, mode: 'committed', fallbackMode: 'earliest', autocommit: false });
  log.info(`reading ${topics.join(', ')} in the group ${group}`);
  const end = (error?: Error): void => void stream.destroy(error);
  const stop = (): void => end();
  // After a failed heartbeat the library sends no more.
  consumer.on('error', end).on('consumer:heartbeat:error', ({ error }) => end(error));
  signal.addEventListener('abort', stop);
  try {
    signal.throwIfAborted();
    for await (const first of stream) {
      const batch = [first];
      while (batch.length < limits.kafkaBatch && stream.readableLength > 0) batch.push(stream.read());
      await takeAll(subscription, batch);
      // That may have taken long, and these offsets would skip the first messages of a new topic.
      if ((await identityOf(admin, topics)) !== identity) throw new Error('the topics were made anew');
      const lasts = new Map(batch.map((message) => [`${message.topic} ${message.partition}`, message]));
      await commit(
        [...lasts.values()].map(({ topic, partition, offset }) => ({ topic, partition, offset: offset + 1n })),
      );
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
  let trouble = '';
  for (let failures = 1; !signal.aborted; failures++) {
    const startedAt = performance.now();
    const admin = new Admin(kafka.options);
    // Joining waits for the other members, for up to the rebalance timeout.
    const consumer = new Consumer({ ...kafka.options, requestTimeout: 3 * limits.kafkaMs, groupId, ...timing });
    const error = await follow(
      subscription,
      admin,
      consumer.on('error', () => undefined),
    ).catch(kafkaTrouble);
    if (performance.now() - startedAt > limits.backoffMaxMs) [failures, trouble] = [1, ''];
    if (error && error !== trouble && !signal.aborted) log.warn(error);
    trouble = error ?? '';
    const closed = Promise.allSettled([admin.close(), consumer.close(true)]);
    await Promise.race([closed, sleep(limits.briefMs)]);
    await pause(backoffMs(failures), signal);
  }
}
