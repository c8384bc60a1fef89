import type { Collection } from 'mongodb';
import { sum } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { TroubledTask } from '../protocol/status.ts';
import type { TaskState } from '../protocol/tasks.ts';
import type { Store } from '../store/store.ts';
import { ownCollection } from '../store/store.ts';

/** One range as the task has planned it. A retry adds one that has the failures of the ranges from `retries` on. */
export interface Span {
  bounds: Buffer;
  stage: number;
  endless?: boolean;
  total?: number;
  retries?: number;
}

export interface TaskDoc {
  _id: string;
  type: string;
  /** JSON, as the caller gave them, since their keys may be any text. */
  params: string;
  ownRanges?: string;
  /** Stands for the type, the parameters and the own ranges. */
  key: string;
  /** Copies of `key` under unique indexes: while it runs or is paused, and while it repeats. */
  activeKey?: string;
  repeatKey?: string;
  /** The hash of the key that started or last retried it. The task ends with that key. */
  owner?: string;
  state: TaskState;
  concurrency: number;
  queueLimit: number;
  everyMs?: number;
  /** What `everyMs` was before a cancellation, for a retry to bring back. */
  cancelledEveryMs?: number;
  /** From 1. The standing scrub has 0 until it first runs. */
  run: number;
  startedAt: Date;
  endedAt?: Date;
  /** When a tick has to look at it: to work on it, to start its next run, or to remove it. */
  wakeAt?: Date;
  spans?: Span[];
  notes?: string[];
  /** Failures in a row to split or to read. */
  troubles?: number;
  error?: string;
  /** How many items had failed when the run ended. */
  failed?: number;
  /** Someone has seen that it failed, so it is no finding any more. */
  dismissed?: true;
}

/** A range's checkpoint. It is made when the range is first opened, and written as a whole. */
export interface RangeDoc {
  _id: string;
  /** Of the lease under which it was last opened. No earlier holder can write. */
  fence: number;
  done: boolean;
  position?: Buffer;
  succeeded: number;
  failed: number;
  outcomes: [word: string, count: number][];
  active: number;
  queued: number;
  /** Items a second, as of `at`. */
  rate: number;
  at: Date;
}

/** Numbered within its range. One with a number above the range's `failed` is from a holder that lost its lease, and does not count. */
export interface FailureDoc {
  _id: string;
  fence: number;
  key: string;
  error: string;
  /** Absent if it could not be saved. */
  item?: Buffer;
  at: Date;
}

/** The task that --scrub-every keeps. */
export const standingScrubId = 'scrub';

export function tasksOf(store: Store): Collection<TaskDoc> {
  return ownCollection(store, 'tasks');
}

/** Not with the rest of the store, whose first request would wait for it. */
export async function setUpTasks(store: Store): Promise<void> {
  await tasksOf(store).createIndexes(
    [
      { key: { activeKey: 1 }, unique: true, sparse: true },
      { key: { repeatKey: 1 }, unique: true, sparse: true },
      { key: { wakeAt: 1 }, sparse: true },
    ],
    store.indexing,
  );
}

export function rangesOf(store: Store): Collection<RangeDoc> {
  return ownCollection(store, 'taskRanges');
}

export function failuresOf(store: Store): Collection<FailureDoc> {
  return ownCollection(store, 'taskFailures');
}

type Run = Pick<TaskDoc, '_id' | 'run'>;

export function runKey({ _id, run }: Run): string {
  return `${_id}/${run}`;
}

export function rangeKey(task: Run, range: number): string {
  return `${runKey(task)}/${String(range).padStart(6, '0')}`;
}

export function failureKey(range: string, number: number): string {
  return `${range}/${String(number).padStart(12, '0')}`;
}

/** The keys that go on from this one with a slash. */
export function below(key: string): { $gt: string; $lt: string } {
  return { $gt: `${key}/`, $lt: `${key}0` };
}

export type Checkpoint = Omit<RangeDoc, 'position'>;

/** The checkpoint of each of the task's spans that has one. */
export async function readCheckpoints(store: Store, task: TaskDoc): Promise<(Checkpoint | undefined)[]> {
  const options = { projection: { position: 0 }, batchSize: (task.spans?.length ?? 0) + 1 };
  const found = await rangesOf(store)
    .find({ _id: below(runKey(task)) }, options)
    .toArray();
  const byKey = new Map(found.map((range) => [range._id, range]));
  return (task.spans ?? []).map((_, range) => byKey.get(rangeKey(task, range)));
}

/** The items that have failed, less those that a retry has dealt with since. */
export function countFailed({ spans = [] }: TaskDoc, checkpoints: (Checkpoint | undefined)[]): number {
  return sum(spans.entries(), ([range, { retries }]) => {
    const { succeeded = 0, failed = 0 } = checkpoints[range] ?? {};
    return retries === undefined ? failed : -succeeded;
  });
}

/** The tasks whose latest run went wrong, unless the same task was started again since. */
export async function readTroubled(store: Store): Promise<TroubledTask[]> {
  const $or = [
    { state: 'failed' },
    { state: 'done', failed: { $gt: 0 } },
    { state: 'running', failed: { $gt: 0 } },
    { state: 'running', troubles: { $gt: 0 } },
  ] as const;
  const options = {
    sort: { startedAt: -1 },
    limit: limits.listedProblems,
    projection: { spans: 0, notes: 0 },
  } as const;
  const found = await tasksOf(store)
    .find({ $or: [...$or], dismissed: { $exists: false } }, options)
    .toArray();
  const troubled: TroubledTask[] = [];
  for (const { _id: id, key, type, state, startedAt, failed = 0, error = null } of found) {
    const successor = { key, startedAt: { $gt: startedAt }, run: { $gt: 0 }, state: { $ne: 'cancelled' } } as const;
    if (!(await tasksOf(store).findOne(successor, { projection: { _id: 1 } })))
      troubled.push({ id, type, state, failed, error });
  }
  return troubled;
}

/** The failures that these checkpoints count, behind the one with the key `after`. */
export async function readFailures(
  store: Store,
  checkpoints: (Checkpoint | undefined)[],
  after: string | undefined,
  limit: number,
): Promise<FailureDoc[]> {
  const $or = checkpoints.flatMap((range) =>
    range?.failed
      ? [{ _id: { $gte: failureKey(range._id, 1), $gt: after, $lte: failureKey(range._id, range.failed) } }]
      : [],
  );
  return $or.length === 0
    ? []
    : failuresOf(store)
        .find({ $or }, { sort: { _id: 1 }, limit })
        .toArray();
}
