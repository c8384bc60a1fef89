import type { Document, Filter } from 'mongodb';
import { limits } from '../base/limits.ts';
import type { FileDoc } from './documents.ts';
import { anyName, pendingIndex } from './setup.ts';
import { majorityOf, type Store } from './store.ts';

// Every query walks an index and stops at a limit, so a scrape costs no more however much is stored.
const timeoutMS = limits.probeMs;

interface Waiting {
  count: number;
  oldest: Date | undefined;
}

interface FileCounts {
  unfinished: number;
  short: Waiting;
  damaged: number;
  conflicting: number;
}

/** Of the first matches only: an index in the order of time would slow every write, for the sake of a gauge. */
function oldestOf(filter: Document, field: string): Document[] {
  return [{ $match: filter }, { $limit: limits.scrapeDocuments }, { $group: { _id: null, oldest: { $min: field } } }];
}

export async function readBacklog({ fragments }: Store, peer: string): Promise<Waiting> {
  const [filter, options] = [{ pending: peer }, { hint: pendingIndex, timeoutMS }];
  const [count, [found]] = await Promise.all([
    fragments.countDocuments(filter, { ...options, limit: limits.scrapeKeys }),
    fragments.aggregate<{ oldest: Date }>(oldestOf(filter, '$creationDate'), options).toArray(),
  ]);
  return { count, oldest: found?.oldest };
}

export async function countFiles(store: Store): Promise<FileCounts> {
  const count = (filter: Filter<FileDoc>): Promise<number> =>
    store.files.countDocuments(filter, { limit: limits.scrapeKeys, timeoutMS });
  const isShort = { copies: { $lt: majorityOf(store) } };
  // A damaged file keeps its place in time, so it comes before the uploads and the refill of today.
  const damage = [
    { $match: { state: 'receiving' } },
    { $sort: { at: 1 } },
    { $limit: limits.scrapeDocuments },
    { $match: { $or: [{ storedAt: { $exists: true } }, { mismatch: true }] } },
    { $count: 'count' },
  ];
  const [unfinished, conflicting, short, [oldestShort], [damaged]] = await Promise.all([
    count({ state: 'receiving' }),
    count({ conflicts: anyName }),
    count(isShort),
    store.files.aggregate<{ oldest: Date }>(oldestOf(isShort, '$at'), { timeoutMS }).toArray(),
    store.files.aggregate<{ count: number }>(damage, { timeoutMS }).toArray(),
  ]);
  return {
    unfinished,
    conflicting,
    short: { count: short, oldest: oldestShort?.oldest },
    damaged: damaged?.count ?? 0,
  };
}
