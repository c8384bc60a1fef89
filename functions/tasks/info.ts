import { toJsonSchema } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { sum } from '../../shared/base/arrays.ts';
import { limits } from '../../shared/base/limits.ts';
import { decodeCursor, pageOf } from '../../shared/base/paging.ts';
import { epochMs } from '../../shared/base/values.ts';
import type { Caller } from '../../shared/http/server/access.ts';
import type { PageQuery } from '../../shared/protocol/queries.ts';
import { isLimited } from '../../shared/protocol/scope.ts';
import type { TaskFailuresPage, TaskInfo, TasksPage } from '../../shared/protocol/tasks.ts';
import type { Store } from '../../shared/store/store.ts';
import {
  type Checkpoint,
  countFailed,
  readCheckpoints,
  readFailures,
  type Span,
  standingScrubId,
  type TaskDoc,
  tasksOf,
} from '../../shared/tasks/documents.ts';
import type { TaskTypes } from '../../shared/tasks/task-type.ts';
import { mayStart, seesTask } from './permission.ts';

type Range = Span & Partial<Checkpoint>;

/** A rate that rests on fewer recent items than this would jump about. */
const steadyItems = 5;

function handledOf({ succeeded = 0, failed = 0 }: Range): number {
  return succeeded + failed;
}

function totalOf(ranges: Range[]): number | null {
  const planned = ranges.filter(({ retries }) => retries === undefined);
  if (planned.some(({ done, total }) => !done && total === undefined)) return null;
  return sum(planned, (range) => Math.max(range.done ? 0 : (range.total ?? 0), handledOf(range)));
}

function ageOf(store: Store, { at }: Range): number {
  return at ? store.now.getTime() - at.getTime() : Infinity;
}

function rateOf(store: Store, { state, startedAt, endedAt = store.now }: TaskDoc, ranges: Range[]): number {
  if (state === 'paused') return 0;
  const elapsedMs = Math.max(endedAt.getTime() - startedAt.getTime(), 1);
  const fade = (ms: number): number => Math.exp(-Math.max(ms, 0) / limits.taskRateMs);
  // A range that still works saves a checkpoint that often.
  const lately = sum(
    ranges,
    (range) => (range.rate ?? 0) * fade(ageOf(store, range) - (range.done ? 0 : limits.taskCheckpointMs)),
  );
  const steady = state === 'running' && (lately * limits.taskRateMs) / 1000 >= steadyItems;
  return steady ? lately / (1 - fade(elapsedMs)) : (1000 * sum(ranges, handledOf)) / elapsedMs;
}

export async function infoOf(store: Store, task: TaskDoc): Promise<TaskInfo> {
  const checkpoints = await readCheckpoints(store, task);
  const ranges = (task.spans ?? []).map((span, i): Range => ({ ...span, ...checkpoints[i] }));
  const retries = ranges.filter(({ retries }) => retries !== undefined);
  const working = ranges.filter((range) => ageOf(store, range) < limits.freshMs);
  const outcomes = new Map<string, number>();
  for (const [word, count] of ranges.flatMap((range) => range.outcomes ?? []))
    outcomes.set(word, (outcomes.get(word) ?? 0) + count);
  const total = task.spans ? totalOf(ranges) : null;
  const succeeded = sum(ranges, (range) => range.succeeded ?? 0);
  const failed = countFailed(task, checkpoints);
  const rate = rateOf(store, task, ranges);
  const toRetry = sum(retries, (range) => (range.done ? 0 : Math.max((range.total ?? 0) - handledOf(range), 0)));
  const left = task.state === 'running' && total !== null && rate > 0 ? total - succeeded - failed + toRetry : null;
  return {
    id: task._id,
    type: task.type,
    params: JSON.parse(task.params),
    state: task.state,
    total,
    succeeded,
    failed,
    active: sum(working, (range) => range.active ?? 0),
    queued: sum(working, (range) => range.queued ?? 0),
    concurrency: task.concurrency,
    queueLimit: task.queueLimit,
    rate: Number(rate.toPrecision(3)),
    secondsLeft: left === null ? null : Math.ceil(left / rate),
    outcomes: Object.fromEntries(outcomes),
    ranges: { total: ranges.length, done: ranges.filter(({ done }) => done).length },
    notes: task.notes ?? [],
    error: task.error ?? null,
    run: task.run,
    everyMs: task.everyMs ?? null,
    startedAt: task.startedAt.toISOString(),
    endedAt: task.endedAt?.toISOString() ?? null,
    nextRunAt:
      task.everyMs && task.endedAt && task.wakeAt ? new Date(Math.max(+task.wakeAt, +store.now)).toISOString() : null,
  };
}

export async function listTasks(
  taskTypes: TaskTypes,
  store: Store,
  { limit, cursor }: PageQuery,
  caller: Caller,
): Promise<TasksPage> {
  const [time, id] = cursor ? decodeCursor(v.strictTuple([epochMs, v.string()]), cursor) : [];
  const at = new Date(time ?? 0);
  const behind = cursor ? { $or: [{ startedAt: { $lt: at } }, { startedAt: at, _id: { $lt: id } }] } : {};
  const options = { sort: { startedAt: -1, _id: -1 }, limit: isLimited(caller) ? 0 : limit + 1 } as const;
  const found: TaskDoc[] = [];
  for await (const task of tasksOf(store).find({ run: { $gt: 0 }, ...behind }, options))
    if (seesTask(taskTypes, caller, task) && found.push(task) > limit) break;
  const { items, next } = pageOf(found, limit, (last) => [last.startedAt.getTime(), last._id]);
  const scrub = await tasksOf(store).findOne({ _id: standingScrubId });
  return {
    tasks: await Promise.all(items.map((task) => infoOf(store, task))),
    next,
    types: [...taskTypes.values()].map((type) => ({
      name: type.name,
      description: type.description ?? '',
      params: { ...toJsonSchema(type.params ?? v.object({}), { typeMode: 'input', errorMode: 'ignore' }) },
      allowed: mayStart(caller, type),
    })),
    nextScrubAt: scrub?.everyMs && scrub.endedAt ? (scrub.wakeAt?.toISOString() ?? null) : null,
  };
}

/** While a retry runs, these are still the failures that it began with. */
export async function listFailures(
  store: Store,
  task: TaskDoc,
  { limit, cursor }: PageQuery,
): Promise<TaskFailuresPage> {
  const [after] = cursor ? decodeCursor(v.strictTuple([v.string()]), cursor) : [];
  const checkpoints = await readCheckpoints(store, task);
  const retries = (task.spans ?? []).flatMap(({ retries }, range) => (retries === undefined ? [] : [range]));
  const first = retries.findLast((range) => checkpoints[range]?.done) ?? 0;
  const end = retries.find((range) => range > first) ?? checkpoints.length;
  const found = await readFailures(store, checkpoints.slice(first, end), after, limit + 1);
  const { items, next } = pageOf(found, limit, ({ _id }) => [_id]);
  return { failures: items.map(({ key, error, at }) => ({ item: key, error, at: at.toISOString() })), next };
}
