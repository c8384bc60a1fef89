import type { EventContext } from '../../shared/events/destination.ts';
import { readChannels } from '../../shared/events/status.ts';
import type { Reading } from '../../shared/metrics/scrape.ts';
import type { Channel } from '../../shared/protocol/events.ts';
import type { Store } from '../../shared/store/store.ts';

export async function channelGauges(node: EventContext, store: Store): Promise<Reading[]> {
  const channels = await readChannels(node, store);
  const each = (read: (channel: Channel) => number | null): Reading[2] =>
    channels.map((channel) => [{ channel: channel.name }, read(channel) ?? undefined]);
  const eachConsumer = (field: 'lag' | 'consumedRate'): Reading[2] =>
    channels.flatMap(({ name: channel, consumers }) =>
      consumers.map((consumer): [Record<string, string>, number | undefined] => [
        { channel, consumer: consumer.name },
        consumer[field] ?? undefined,
      ]),
    );
  const ageOf = ({ latest: [last] }: Channel): number | null =>
    last ? Math.max(Date.now() - Date.parse(last.at), 0) / 1000 : null;
  return [
    [
      'dropmesh_events_produced_per_second',
      'Messages that a topic or webhook was given lately.',
      each((channel) => channel.producedRate),
    ],
    ['dropmesh_events_consumed_per_second', 'Messages that a consumer took lately.', eachConsumer('consumedRate')],
    ['dropmesh_events_lag', 'Messages that a consumer has yet to take.', eachConsumer('lag')],
    ['dropmesh_events_waiting', 'Messages in the outbox for a topic or webhook.', each((channel) => channel.waiting)],
    [
      'dropmesh_events_parked',
      'Messages that a topic or webhook refused until they were parked.',
      each((channel) => channel.parked),
    ],
    ['dropmesh_events_latest_age_seconds', 'Time since this node last delivered a message.', each(ageOf)],
  ];
}
