import { groupBy, sum } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { outboxOf } from '../outbox/messages.ts';
import { readOutbox } from '../outbox/summary.ts';
import { type Channel, MessageType } from '../protocol/events.ts';
import { later, outboxIndex, type Store } from '../store/store.ts';
import { type ChannelDoc, channelsOf, type EventContext } from './channels.ts';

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
export async function readChannels({ destinations }: EventContext, store: Store): Promise<Channel[]> {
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
    return [...groupBy(MessageType.options, channelOf)].map(([name, types]): Channel => {
      const doc: Partial<ChannelDoc> = docs.find(({ _id }) => _id === name) ?? {};
      const own = counts.filter(({ _id }) => types.some((type) => _id.topic === `file.${type}`));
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
