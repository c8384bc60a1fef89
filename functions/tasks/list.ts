import * as v from 'valibot';
import { decodeCursor, pageOf } from '../../shared/base/paging.ts';
import { epochMs } from '../../shared/base/values.ts';
import type { PageQuery } from '../../shared/protocol/queries.ts';
import type { TaskFailuresPage, TasksPage } from '../../shared/protocol/tasks.ts';
import type { Store } from '../../shared/store/store.ts';
import { readCheckpoints, readFailures, standingScrubId, type TaskDoc, tasksOf } from '../../shared/tasks/documents.ts';
import type { TaskTypes } from '../../shared/tasks/task-type.ts';
import { infoOf } from './info.ts';

export async function listTasks(taskTypes: TaskTypes, store: Store, { limit, cursor }: PageQuery): Promise<TasksPage> {
  const [time, id] = cursor ? decodeCursor(v.strictTuple([epochMs, v.string()]), cursor) : [];
  const at = new Date(time ?? 0);
  const behind = cursor ? { $or: [{ startedAt: { $lt: at } }, { startedAt: at, _id: { $lt: id } }] } : {};
  const options = { sort: { startedAt: -1, _id: -1 }, limit: limit + 1 } as const;
  const found = await tasksOf(store)
    .find({ run: { $gt: 0 }, ...behind }, options)
    .toArray();
  const { items, next } = pageOf(found, limit, (last) => [last.startedAt.getTime(), last._id]);
  const scrub = await tasksOf(store).findOne({ _id: standingScrubId });
  return {
    tasks: await Promise.all(items.map((task) => infoOf(store, task))),
    next,
    types: [...taskTypes.values()].map(({ name, description = '' }) => ({ name, description })),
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
