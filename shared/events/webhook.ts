import { messageOf } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { Client } from '../http/client/client.ts';
import type { ExternalAddress } from '../http/client/external-url.ts';
import { Pool } from '../http/client/transport.ts';
import { type Failure, outboxOf } from '../outbox/messages.ts';
import { outboxIndex } from '../store/store.ts';
import { channelsOf, type Destination, noteDelivered, withEvent } from './channels.ts';
import { signedHeaders } from './signature.ts';

/** These say that the receiver cannot take anything now, and nothing against the message. */
const awayStatuses = [408, 429, 502, 503, 504];

export function webhookDestination(
  target: string,
  { origin, path, headers }: ExternalAddress,
  key: Buffer,
): Destination {
  const client = new Client(undefined, new Pool({ proxied: true }));

  async function post(id: string, body: Buffer, signal: AbortSignal): Promise<Failure | undefined> {
    const call = { body: [body], type: 'application/json', timeoutMs: limits.webhookMs, signal };
    try {
      const { status } = await client.exchange(origin, path, {
        ...call,
        headers: { ...headers, ...signedHeaders(key, id, body) },
      });
      return status < 300
        ? undefined
        : { message: `${origin} answered with status ${status}`, away: awayStatuses.includes(status) };
    } catch (error) {
      return { message: messageOf(error), away: true };
    }
  }

  const destination: Destination = {
    address: origin,
    batch: limits.outboxCalls,
    channelOf: () => target,
    async deliver(store, _target, messages, signal) {
      const sent = messages.map(withEvent);
      const failures = await Promise.all(sent.map(({ event, body }) => post(event.meta.id, body, signal)));
      const taken = sent.filter((_, i) => !failures[i]);
      await noteDelivered(store, destination, taken);
      return failures;
    },
    async measure(store) {
      const { saved = 0, delivered = 0 } = (await channelsOf(store).findOne({ _id: target })) ?? {};
      const lag = await outboxOf(store).countDocuments({ target }, { hint: outboxIndex, limit: limits.scrapeKeys });
      return new Map([[target, { produced: saved, consumers: [{ name: 'receiver', consumed: delivered, lag }] }]]);
    },
    close: async () => undefined,
  };
  return destination;
}
