import { randomBytes } from 'node:crypto';
import type * as v from 'valibot';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { Caller } from '../../shared/http/server/access.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { TaskChange, TaskRequest } from '../../shared/protocol/tasks.ts';
import type { Store } from '../../shared/store/store.ts';
import { type Span, setUpTasks, standingScrubId, type TaskDoc, tasksOf } from '../../shared/tasks/documents.ts';
import { ending, planOf } from '../../shared/tasks/plan.ts';
import type { TaskTypes } from '../../shared/tasks/task-type.ts';
import { infoOf } from './info.ts';
import { checkMayRun } from './permission.ts';
import { checkSelection } from './selection.ts';

const unfinished = { $in: ['running', 'paused'] } as const;

export async function findTask(store: Store, id: string, isVisible: (task: TaskDoc) => boolean): Promise<TaskDoc> {
  const task = await tasksOf(store).findOne({ _id: id, run: { $gt: 0 } });
  if (!task || !isVisible(task)) throw new DropmeshError('not_found', `node ${store.name} has no task with this id`);
  return task;
}

/** For a write that the unique indexes may refuse. */
async function unlessTwin(store: Store, { key }: TaskDoc, write: Promise<unknown>): Promise<void> {
  try {
    await write;
  } catch (error) {
    if (!hasCode(error, '11000')) throw error;
    const twin = await tasksOf(store).findOne({ $or: [{ activeKey: key }, { repeatKey: key }] });
    const standing = twin?.activeKey ? `is ${twin.state}` : 'repeats';
    throw new DropmeshError('conflict', `task ${twin?._id} has the same type and parameters, and ${standing}`);
  }
}

export async function start(
  node: Uses<'peers'> & { taskTypes: TaskTypes },
  store: Store,
  caller: Caller,
  { type: name, params, ranges, every: everyMs, concurrency, queueLimit }: v.InferOutput<typeof TaskRequest>,
): Promise<TaskDoc> {
  const { taskTypes } = node;
  const type = taskTypes.get(name);
  if (!type) throw new DropmeshError('bad_request', `type must be one of ${[...taskTypes.keys()].join(', ')}`);
  if (typeof (params ?? {}) !== 'object' || Array.isArray(params))
    throw new DropmeshError('bad_request', 'params must be an object');
  const plan = planOf(type, { params: JSON.stringify(params ?? {}), ownRanges: JSON.stringify(ranges) });
  checkMayRun(taskTypes, caller, plan);
  const note = type.scoped && (await checkSelection(node, store, caller, JSON.parse(plan.params), Boolean(everyMs)));
  const task: TaskDoc = {
    _id: randomBytes(6).toString('hex'),
    ...(note && { notes: [note] }),
    owner: caller.key?._id,
    ...plan,
    concurrency: concurrency ?? plan.concurrency,
    queueLimit: queueLimit ?? plan.queueLimit,
    activeKey: plan.key,
    ...(everyMs && { everyMs, repeatKey: plan.key }),
    state: 'running',
    run: 1,
    startedAt: store.now,
    wakeAt: new Date(0),
  };
  await setUpTasks(store);
  await unlessTwin(store, task, tasksOf(store).insertOne(task));
  return task;
}

export async function change(store: Store, task: TaskDoc, { state, ...tuning }: TaskChange): Promise<void> {
  const wake = state === 'paused' ? { $unset: { wakeAt: 1 as const } } : {};
  // A task that repeats may be changed between its runs. Resuming it there starts the next.
  const { matchedCount } = await tasksOf(store).updateOne(
    { _id: task._id, ...(!task.everyMs && { state: unfinished }) },
    { $set: { ...tuning, state, wakeAt: state === 'running' ? new Date(0) : undefined }, ...wake },
  );
  if (matchedCount === 0) throw new DropmeshError('conflict', 'the task has ended');
}

/**
 * Ends the present run, and the repetition. The standing scrub repeats as long as --scrub-every says so. A task that
 * has ended already only leaves the findings.
 */
export async function cancel(store: Store, { _id }: TaskDoc): Promise<void> {
  const once =
    _id === standingScrubId ? [] : [{ $set: { cancelledEveryMs: '$everyMs' } }, { $unset: ['everyMs', 'repeatKey'] }];
  const open = [{ state: unfinished }, { repeatKey: { $exists: true } }];
  await tasksOf(store).updateOne({ _id, $or: open }, [...once, ...ending('cancelled')]);
  await tasksOf(store).updateOne({ _id, endedAt: { $exists: true } }, { $set: { dismissed: true } });
}

/** Goes on with the ranges that had not ended, and then runs the failed items again. A task that repeated does so again. */
export async function retry(store: Store, task: TaskDoc, { key }: Caller): Promise<void> {
  // The standing scrub is the node's own, whoever retries it.
  const owner = task._id === standingScrubId ? undefined : key?._id;
  const { _id, run, state, spans = [], endedAt, cancelledEveryMs: everyMs } = task;
  if (spans.some(({ endless }) => endless))
    throw new DropmeshError('conflict', 'this task has no end: cancel it, and start it anew');
  if (!endedAt) throw new DropmeshError('conflict', `the task is ${state}: retry it once it has ended`);
  const { failed } = await infoOf(store, task);
  if (state === 'done' && failed === 0) throw new DropmeshError('conflict', 'no item of this task has failed');
  if (spans.length >= 2 * limits.taskRanges) throw new DropmeshError('conflict', 'start this task anew instead');
  const span: Span = {
    bounds: Buffer.alloc(0),
    stage: Math.max(0, ...spans.map(({ stage }) => stage)) + 1,
    total: failed,
    retries: Math.max(
      0,
      spans.findLastIndex(({ retries }) => retries !== undefined),
    ),
  };
  const update = {
    $set: {
      state: 'running',
      activeKey: task.key,
      wakeAt: new Date(0),
      owner,
      ...(everyMs && { everyMs, repeatKey: task.key }),
    },
    $unset: {
      cancelledEveryMs: 1,
      endedAt: 1,
      error: 1,
      failed: 1,
      dismissed: 1,
      ...(!owner && { owner: 1 as const }),
    },
    ...(failed > 0 && { $push: { spans: span } }),
  } as const;
  await unlessTwin(store, task, tasksOf(store).updateOne({ _id, run, endedAt }, update));
}
