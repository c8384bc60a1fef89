import type { AggregationCursor, Document } from 'mongodb';
import { groupBy } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { JavaStatsQuery, StatsQuery } from '../protocol/queries.ts';
import { isRunList } from '../protocol/runs.ts';
import type { KeyScope } from '../protocol/scope.ts';
import type { Stats } from '../protocol/status.ts';
import { core } from './collections.ts';
import { within } from './select.ts';
import { plainFiles } from './setup.ts';
import type { Store } from './store.ts';
import type { Origin, Write } from './write-fragments.ts';

/** Counts the new fragments. The consumer is the node that they came through. */
export async function countStored(store: Store, writes: Write[], origin: Origin): Promise<void> {
  const consumer = origin.syncedFromConsumer ?? store.name;
  const fresh = writes.filter((write) => write.result === 'new' && !isRunList(write.part.head));
  const second = Math.floor(store.now.getTime() / 1000);
  const operations = [...groupBy(fresh, (write) => write.part.head.producer)].map(([producer, { length }]) => ({
    updateOne: {
      filter: { _id: JSON.stringify([second, consumer, producer]) },
      update: { $inc: { count: length }, $setOnInsert: { at: new Date(second * 1000), producer, consumer } },
      upsert: true,
    },
  }));
  if (operations.length > 0) await store[core].stats.bulkWrite(operations, { ordered: false, ...store.lazily });
}

const dayMs = 24 * 3_600_000;

function compactDate(time: number): string {
  return new Date(time).toISOString().replace(/\D/g, '').slice(0, 14);
}

/** Runs a pipeline over the counts that a request is about. */
type Counts = <Row extends Document>(pipeline: Document[]) => AggregationCursor<Row>;

/** The counts know no filenames. For a scope with a prefix, each complete file stands for its fragments. */
function countsOf(store: Store, match: Document, scope: KeyScope): Counts {
  const { stats, files } = store[core];
  if (!scope.prefix) return (pipeline) => stats.aggregate([{ $match: match }, { $match: within(scope) }, ...pipeline]);
  const asCounts = [
    { $match: { state: 'complete', at: match.at, ...plainFiles, ...within(scope) } },
    { $project: { at: 1, producer: 1, consumer: { $literal: store.name }, count: '$total' } },
  ];
  return (pipeline) => files.aggregate([...asCounts, { $match: match }, ...pipeline]);
}

async function busiest(counts: Counts, field: string, top: number): Promise<string[]> {
  const rows = await counts<{ _id: string }>([
    { $group: { _id: field, count: { $sum: '$count' } } },
    { $sort: { count: -1, _id: 1 } },
    { $limit: top },
  ]).toArray();
  return rows.map((row) => row._id);
}

/** An expression for a row's `name`. Only the busiest keep theirs, which bounds the rows of an interval. */
async function nameBy(counts: Counts, field: string, top: number): Promise<Document> {
  return { $cond: [{ $in: [field, { $literal: await busiest(counts, field, top) }] }, field, null] };
}

/** When each producer last had a fragment stored. */
export function readSenders(store: Store): Promise<{ producer: string; at: Date }[]> {
  return store[core].stats
    .aggregate<{ producer: string; at: Date }>([
      { $sort: { producer: -1, at: -1 } },
      { $group: { _id: '$producer', at: { $first: '$at' } } },
      { $limit: limits.page },
      { $set: { producer: '$_id' } },
    ])
    .toArray();
}

function checkRows(count: number): void {
  if (count > limits.statsRows)
    throw new DropmeshError('bad_request', `more than ${limits.statsRows} intervals: choose a longer interval`);
}

/** The Java system lays its intervals from `from`, and lists the empty ones too. */
export async function readJavaStats(store: Store, query: JavaStatsQuery, scope: KeyScope): Promise<Stats> {
  const { from, to, minutes, filterProducers, filterConsumers } = query;
  if (from > to) throw new DropmeshError('bad_request', 'from must not be after to');
  const interval = minutes * 60_000;
  const length = Math.max(Math.ceil((Math.min(to, store.now.getTime()) - from) / interval), 0);
  checkRows(length);
  const match = {
    at: { $gte: new Date(from), $lt: new Date(from + length * interval) },
    ...(filterProducers?.length && { producer: { $in: filterProducers } }),
    ...(filterConsumers?.length && { consumer: { $in: filterConsumers } }),
  };
  const place = { $floor: { $divide: [{ $subtract: [{ $toDouble: '$at' }, from] }, interval] } };
  const counts = countsOf(store, match, scope);
  const rows = await counts<{ _id: number; count: number }>([
    { $group: { _id: place, count: { $sum: '$count' } } },
  ]).toArray();
  const found = new Map(rows.map(({ _id, count }) => [_id, count]));
  return Array.from({ length }, (_, i) => ({
    startDate: compactDate(from + i * interval),
    endDate: compactDate(from + (i + 1) * interval),
    count: found.get(i) ?? 0,
  }));
}

/** Intervals in which nothing was stored are left out. */
export async function readStats(store: Store, query: StatsQuery, scope: KeyScope = {}): Promise<Stats> {
  const { interval, producer, consumer, by, top, to = store.now.getTime(), from = to - dayMs } = query;
  if (from > to) throw new DropmeshError('bad_request', 'from must not be after to');
  // Counts are kept by the second, so both ends take in their whole second.
  const match = { at: { $gt: new Date(from - 1000), $lte: new Date(to) }, producer, consumer };
  const counts = countsOf(store, match, scope);
  const time = { $toDouble: '$at' };
  const key = {
    start: { $subtract: [time, { $mod: [time, interval] }] },
    name: by && (await nameBy(counts, `$${by}`, top)),
  };
  const rows = await counts<{ _id: { start: number; name?: string | null }; count: number }>([
    { $group: { _id: key, count: { $sum: '$count' } } },
    { $sort: { _id: 1 } },
    { $limit: limits.statsRows + 1 },
  ]).toArray();
  checkRows(rows.length);
  return rows.map(({ _id: { start, name }, count }) => ({
    startDate: compactDate(start),
    endDate: compactDate(start + interval),
    name,
    count,
  }));
}
