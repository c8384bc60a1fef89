import type { Admin, Producer } from '@platformatic/kafka';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { type Destination, noteDelivered, withEvent } from './channels.ts';
import { type Kafka, kafkaTrouble, measure } from './kafka.ts';

interface Clients {
  admin: Admin;
  producer: Producer;
}

const allReplicas = -1;

async function disconnect({ admin, producer }: Clients): Promise<void> {
  await Promise.allSettled([admin.close(), producer.close()]);
}

/** Clients that any failure ends. New ones know nothing stale, and make the topics again if those are gone. */
class Session {
  readonly #kafka: Kafka;
  #clients: Promise<Clients> | undefined;

  constructor(kafka: Kafka) {
    this.#kafka = kafka;
  }

  async #connect(): Promise<Clients> {
    const { Admin, Producer } = await this.#kafka.load();
    const clients = { admin: new Admin(this.#kafka.options), producer: new Producer(this.#kafka.options) };
    await this.#kafka.makeTopics(clients.admin).catch((error) => disconnect(clients).then(() => Promise.reject(error)));
    return clients;
  }

  async use<T>(work: (clients: Clients) => Promise<T>): Promise<T> {
    this.#clients ??= this.#connect();
    const used = this.#clients;
    try {
      return await work(await used);
    } catch (error) {
      if (this.#clients === used) void this.close();
      throw new DropmeshError('unreachable', kafkaTrouble(error));
    }
  }

  async close(): Promise<void> {
    const closing = this.#clients;
    this.#clients = undefined;
    await closing?.then(disconnect, () => undefined);
  }
}

export function kafkaDestination(kafka: Kafka): Destination {
  // Apart, so that a failed look at the lag does not cut a send.
  const [sending, measuring] = [new Session(kafka), new Session(kafka)];
  const destination: Destination = {
    address: kafka.options.bootstrapBrokers.join(','),
    batch: limits.kafkaBatch,
    channelOf: (type) => kafka.topicOf(type),
    async deliver(store, _target, messages) {
      const sent = messages.map(withEvent);
      const records = sent.map(({ event, body: value }) => ({
        topic: kafka.topicOf(event.meta.message_type),
        key: Buffer.from(event.value.id),
        value,
      }));
      // The messages are small and alike, so a refusal is never the fault of one of them.
      const failure = await sending
        .use(({ producer }) => producer.send({ messages: records, acks: allReplicas }))
        .then(
          () => undefined,
          ({ message }: Error) => ({ message, away: true }),
        );
      if (!failure) await noteDelivered(store, destination, sent);
      return messages.map(() => failure);
    },
    measure: () => measuring.use(({ admin }) => measure(admin, kafka.topics)),
    close: async () => void (await Promise.all([sending.close(), measuring.close()])),
  };
  return destination;
}
