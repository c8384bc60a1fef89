import type { Admin, Producer } from '@platformatic/kafka';
import { sum } from '../collections.ts';
import { DropmeshError } from '../errors.ts';
import { limits } from '../limits.ts';
import { eventIn, noteDelivered } from './channels.ts';
import type { Destination, Totals } from './destination.ts';
import { type Kafka, kafkaTrouble } from './kafka.ts';

interface Clients {
  admin: Admin;
  producer: Producer;
}

const [allReplicas, earliest, latest] = [-1, -2n, -1n];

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

async function measure(admin: Admin, topics: string[]): Promise<Map<string, Totals>> {
  const names = [...(await admin.listGroups()).keys()].slice(0, limits.page);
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

export function kafkaDestination(kafka: Kafka): Destination {
  let connection: Promise<Clients> | undefined;

  async function connect(): Promise<Clients> {
    const { Admin, Producer } = await kafka.load();
    const clients = { admin: new Admin(kafka.options), producer: new Producer(kafka.options) };
    await kafka.makeTopics(clients.admin).catch((error) => disconnect(clients).then(() => Promise.reject(error)));
    return clients;
  }

  async function disconnect({ admin, producer }: Clients): Promise<void> {
    await Promise.allSettled([admin.close(), producer.close()]);
  }

  /** Any failure ends the clients. New ones know nothing stale, and make the topics again if those are gone. */
  async function use<T>(work: (clients: Clients) => Promise<T>): Promise<T> {
    connection ??= connect();
    const used = connection;
    try {
      return await work(await used);
    } catch (error) {
      if (connection === used) void destination.close();
      throw new DropmeshError('unreachable', kafkaTrouble(error));
    }
  }

  const destination: Destination = {
    address: kafka.options.bootstrapBrokers.join(','),
    batch: limits.kafkaBatch,
    channelOf: (type) => kafka.topicOf(type),
    async deliver(store, _target, messages) {
      const sent = messages.map((message) => ({ event: eventIn(message), value: message.body }));
      const records = sent.map(({ event, value }) => ({
        topic: kafka.topicOf(event.meta.message_type),
        key: Buffer.from(event.value.id),
        value,
      }));
      // The messages are small and alike, so a refusal is never the fault of one of them.
      const failure = await use(({ producer }) => producer.send({ messages: records, acks: allReplicas })).then(
        () => undefined,
        ({ message }: Error) => ({ message, away: true }),
      );
      if (!failure)
        await noteDelivered(
          store,
          destination,
          sent.map(({ event }) => event),
        );
      return messages.map(() => failure);
    },
    measure: () => use(({ admin }) => measure(admin, kafka.topics)),
    async close() {
      const closing = connection;
      connection = undefined;
      await closing?.then(disconnect, () => undefined);
    },
  };
  return destination;
}
