import type { Document, Filter } from 'mongodb';
import { limits } from '../base/limits.ts';
import type { Progress } from '../protocol/status.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { findFiles } from './file-docs.ts';
import { keysBetween } from './keys.ts';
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

export async function readBacklog({ [core]: { fragments } }: Store, peer: string): Promise<Waiting> {
  const [filter, options] = [{ pending: peer }, { hint: pendingIndex, timeoutMS }];
  const [count, [found]] = await Promise.all([
    fragments.countDocuments(filter, { ...options, limit: limits.scrapeKeys }),
    fragments.aggregate<{ oldest: Date }>(oldestOf(filter, '$creationDate'), options).toArray(),
  ]);
  return { count, oldest: found?.oldest };
}

export async function countFiles(store: Store): Promise<FileCounts> {
  const count = (filter: Filter<FileDoc>): Promise<number> =>
    store[core].files.countDocuments(filter, { limit: limits.scrapeKeys, timeoutMS });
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
    store[core].files.aggregate<{ oldest: Date }>(oldestOf(isShort, '$at'), { timeoutMS }).toArray(),
    store[core].files.aggregate<{ count: number }>(damage, { timeoutMS }).toArray(),
  ]);
  return {
    unfinished,
    conflicting,
    short: { count: short, oldest: oldestShort?.oldest },
    damaged: damaged?.count ?? 0,
  };
}

async function countPresent(store: Store, file: FileDoc): Promise<number> {
  const { _id: id, state, total, storedAt, present = 0, damaged = [] } = file;
  if (state === 'deleted') return 0;
  if (storedAt) return total - damaged.length;
  // Ticks move `present` along, so only the newest part of a large upload is counted.
  const newest = { _id: keysBetween(id, present + 1, total) };
  return present + (await store[core].fragments.countDocuments(newest, { limit: limits.gapScan }));
}

/** Files that this node does not know are left out. */
export async function readProgress(store: Store, ids: string[]): Promise<Progress> {
  const progress: Progress = {};
  for (const [id, file] of await findFiles(store, ids)) progress[id] = await countPresent(store, file);
  return progress;
}
