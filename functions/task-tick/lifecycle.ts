import { hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { backoffMs } from '../../shared/base/time.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { findKeys, stateOfKey } from '../../shared/store/access-keys.ts';
import { removeLeases } from '../../shared/store/lease.ts';
import { later, type Store } from '../../shared/store/store.ts';
import {
  below,
  failuresOf,
  rangesOf,
  setUpTasks,
  standingScrubId,
  type TaskDoc,
  tasksOf,
} from '../../shared/tasks/documents.ts';
import { ending, planOf } from '../../shared/tasks/plan.ts';
import { isLasting, isWait, type Run, shortened, type TaskContext } from './run.ts';

export function leaseKeyOf({ _id }: TaskDoc): string {
  return `mesh/task/${_id}`;
}

/** Unless a retry has added a range meanwhile. */
export async function finish({ node, task }: Run, store: Store, failed: number): Promise<void> {
  const { _id, type, run, spans = [] } = task;
  const filter = { _id, run, state: 'running', spans: { $size: spans.length } } as const;
  const { matchedCount } = await tasksOf(store).updateOne(filter, [
    ...ending('done'),
    { $set: { failed } },
    { $unset: 'error' },
  ]);
  if (matchedCount > 0) node.log.info(`task ${_id} (${type}) is done`);
}

/** For a failure to split or to read. The task waits, and fails if that does not help, unless it is meant to wait. */
export async function noteTrouble(node: Uses<'database' | 'log'>, task: TaskDoc, cause: unknown): Promise<void> {
  const store = await node.database.open();
  const troubles = (task.troubles ?? 0) + 1;
  const error = shortened(messageOf(cause));
  const fails = isLasting(cause) || (troubles >= limits.taskTroubles && !isWait(cause));
  node.log.warn(`task ${task._id} (${task.type}) ${fails ? 'has failed' : 'waits'}: ${error}`);
  const wakeAt = later(store, backoffMs(troubles, limits.taskBackoffMinMs, limits.taskBackoffMaxMs));
  await tasksOf(store).updateOne({ _id: task._id, run: task.run, state: 'running' }, [
    { $set: { troubles, wakeAt, error: { $literal: error } } },
    ...(fails ? ending('failed') : []),
  ]);
}

/** Cancels a task, and its repetition, if its key is no longer valid. Resolves with whether it has. */
export async function endWithKey(store: Store, { _id, owner, endedAt, everyMs }: TaskDoc): Promise<boolean> {
  if (!owner || (endedAt && !everyMs)) return false;
  const [key] = await findKeys(store, [owner]);
  const state = key && stateOfKey(store, key);
  if (state === 'active') return false;
  await tasksOf(store).updateOne({ _id, owner }, [
    { $unset: ['everyMs', 'repeatKey'] },
    ...ending('cancelled'),
    { $set: { error: `the key that started it is ${state ?? 'unknown'}` } },
  ]);
  return true;
}

export async function clearTrouble(store: Store, task: TaskDoc): Promise<void> {
  const { _id, run, troubles } = task;
  if (!troubles) return;
  await tasksOf(store).updateOne({ _id, run, troubles }, { $unset: { troubles: 1, error: 1 } }, store.lazily);
  task.troubles = undefined;
}

/** Removes what the task's runs have left, but for the run that is to be `kept`. */
export async function clearRuns(store: Store, { _id: id }: TaskDoc, kept?: number): Promise<void> {
  const filter = { _id: { ...below(id), ...(kept && { $not: below(`${id}/${kept}`) }) } };
  await failuresOf(store).deleteMany(filter, store.lazily);
  await rangesOf(store).deleteMany(filter, store.lazily);
}

/** Starts the next run of a task that repeats, and removes any other. */
export async function wake(store: Store, task: TaskDoc): Promise<void> {
  const { _id, run, key, everyMs, wakeAt } = task;
  if (!everyMs) {
    await clearRuns(store, task);
    await removeLeases(store, leaseKeyOf(task));
    await tasksOf(store).deleteOne({ _id, wakeAt });
    return;
  }
  const update = {
    $set: { state: 'running', run: run + 1, activeKey: key, startedAt: store.now, wakeAt: new Date(0) },
    $unset: { endedAt: 1, spans: 1, notes: 1, error: 1, failed: 1, dismissed: 1 },
  } as const;
  await tasksOf(store)
    .updateOne({ _id, run, wakeAt }, update)
    .catch((error) => {
      // Someone has started the same by hand. This run comes after that one.
      if (!hasCode(error, '11000')) throw error;
    });
}

/** Brings the standing scrub into line with --scrub-every. The first run comes one interval after a store's first tick. */
export async function scheduleScrub({ taskTypes, scrubEveryMs: everyMs }: TaskContext, store: Store): Promise<void> {
  const type = taskTypes.get('scrub');
  const _id = standingScrubId;
  await setUpTasks(store);
  if (!type) return;
  if (everyMs > 0) {
    const waiting = { state: 'done', run: 0, startedAt: store.now, endedAt: store.now } as const;
    await tasksOf(store).updateOne(
      { _id },
      { $setOnInsert: { ...planOf(type, { params: '{}' }), ...waiting } },
      { upsert: true },
    );
  }
  const nextAt = { $add: ['$endedAt', everyMs || limits.taskKeptMs] };
  const $set = {
    everyMs: everyMs || '$$REMOVE',
    wakeAt: { $cond: [{ $and: ['$endedAt', { $ne: ['$state', 'paused'] }] }, nextAt, '$wakeAt'] },
  };
  await tasksOf(store).updateOne({ _id }, [{ $set }]);
}
