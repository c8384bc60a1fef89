import * as v from 'valibot';
import { DropmeshError } from '../../shared/errors.ts';
import { limits } from '../../shared/limits.ts';
import { Producer } from '../../shared/protocol/file.ts';
import type { Store } from '../../shared/store/store.ts';
import { duration, queryDate } from '../../shared/values.ts';

export const StatsQuery = v.object({
  from: v.optional(queryDate),
  to: v.optional(queryDate),
  interval: v.optional(
    v.pipe(duration(1000, limits.statsKeptMs), v.multipleOf(1000, 'must be a whole number of seconds')),
    '1m',
  ),
  producer: v.optional(Producer),
  consumer: v.optional(Producer),
});

const dayMs = 24 * 3_600_000;

function compactDate(time: number): string {
  return new Date(time).toISOString().replace(/\D/g, '').slice(0, 14);
}

/** Intervals in which nothing was stored are left out. */
export async function readStats(
  store: Store,
  { interval, producer, consumer, to = store.now.getTime(), from = to - dayMs }: v.InferOutput<typeof StatsQuery>,
): Promise<{ startDate: string; endDate: string; count: number }[]> {
  if (from > to) throw new DropmeshError('bad_request', 'from must not be after to');
  const time = { $toDouble: '$at' };
  const rows = await store.stats
    .aggregate<{ _id: number; count: number }>([
      // Counts are kept by the second, so both ends take in their whole second.
      { $match: { at: { $gt: new Date(from - 1000), $lte: new Date(to) }, producer, consumer } },
      { $group: { _id: { $subtract: [time, { $mod: [time, interval] }] }, count: { $sum: '$count' } } },
      { $sort: { _id: 1 } },
      { $limit: limits.statsRows + 1 },
    ])
    .toArray();
  if (rows.length > limits.statsRows) {
    throw new DropmeshError('bad_request', `more than ${limits.statsRows} intervals: choose a longer interval`);
  }
  return rows.map(({ _id, count }) => ({ startDate: compactDate(_id), endDate: compactDate(_id + interval), count }));
}
