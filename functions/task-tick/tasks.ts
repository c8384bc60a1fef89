import * as v from 'valibot';
import { allFinished, sum } from '../../shared/base/arrays.ts';
import { hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { check } from '../../shared/base/values.ts';
import { ByteCount } from '../../shared/protocol/file.ts';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { runJob } from '../../shared/store/jobs.ts';
import type { Store } from '../../shared/store/store.ts';
import { countFailed, readCheckpoints, type Span, type TaskDoc, tasksOf } from '../../shared/tasks/documents.ts';
import type { TaskType } from '../../shared/tasks/task-type.ts';
import { RangeProgress } from './checkpoint.ts';
import { itemsOf } from './items.ts';
import {
  clearRuns,
  clearTrouble,
  endWithKey,
  finish,
  leaseKeyOf,
  noteTrouble,
  scheduleScrub,
  wake,
} from './lifecycle.ts';
import { RangeWork } from './range.ts';
import type { TaskContext } from './run.ts';
import { Run } from './run.ts';

interface Worked {
  handled: number;
  more: boolean;
}

const Split = v.object({
  split: v.pipe(
    v.array(
      v.object({
        bounds: v.optional(v.unknown()),
        total: v.optional(ByteCount),
        stage: v.optional(ByteCount, 0),
        endless: v.optional(v.boolean()),
      }),
    ),
    v.maxLength(limits.taskRanges, `must give at most ${limits.taskRanges} ranges`),
  ),
});

/** Resolves with false if another tick is at it. */
async function split(run: Run, store: Store): Promise<boolean> {
  const { node, task, type, input } = run;
  const unsplit = { _id: task._id, run: task.run, spans: { $exists: false } };
  const result = await runJob(node, store, leaseKeyOf(task), async ({ signal }) => {
    if (!(await tasksOf(store).findOne(unsplit))) return true;
    await clearRuns(store, task, task.run);
    const given = input.ranges?.map((bounds) => ({ bounds })) ?? (await run.call(signal, (call) => type.split(call)));
    const spans = check(Split, { split: given }).split.map((range) => ({ ...range, bounds: toMsgpack(range.bounds) }));
    await tasksOf(store).updateOne(unsplit, { $set: { spans } });
    return true;
  });
  return result ?? false;
}

/** Works on the first of these ranges that is free. Resolves with false if none is, or the work was broken off. */
async function workOnOne(run: Run, store: Store, open: [number, Span][], worked: Worked): Promise<boolean> {
  const { node, task } = run;
  for (const [range, span] of open) {
    const result = await runJob(node, store, `${leaseKeyOf(task)}/${range}`, async ({ signal }, lease) => {
      const progress = await RangeProgress.open(store, task, range, lease.fence);
      if (!progress) return true;
      const work = new RangeWork(run, store, itemsOf(run, store, span, range), progress, lease.ended);
      const [settled] = await Promise.allSettled([work.work()]);
      // Its failures cannot wait for the task's end to be shown.
      if (span.endless && progress.failed > (task.failed ?? 0))
        await tasksOf(store).updateOne({ _id: task._id, run: task.run }, { $set: { failed: progress.failed } });
      worked.handled += progress.handled;
      const fault = signal.aborted ? signal.reason : settled.status === 'rejected' && settled.reason;
      if (!fault || progress.handled > 0) await clearTrouble(store, task);
      // A lost lease or a cancellation is no fault of the task.
      if (fault && !(signal.aborted && hasCode(fault, 'busy'))) throw fault;
      return !fault && !work.waits;
    });
    if (result !== null) return result;
  }
  return false;
}

/** One step: the split, a range, or the end. Resolves with whether there may be another for this process. */
async function step(run: Run, store: Store, worked: Worked): Promise<boolean> {
  const { task } = run;
  if (!task.spans) return split(run, store);
  const checkpoints = await readCheckpoints(store, task);
  const open = [...task.spans.entries()].filter(([range]) => !checkpoints[range]?.done);
  if (open.length === 0) return finish(run, store, countFailed(task, checkpoints)).then(() => false);
  const stage = Math.min(...open.map(([, span]) => span.stage));
  const current = open.filter(([, span]) => span.stage === stage);
  return workOnOne(run, store, current, worked);
}

async function workOn(node: TaskContext, first: Store, type: TaskType, task: TaskDoc): Promise<Worked> {
  const worked = { handled: 0, more: false };
  let run: Run | undefined;
  try {
    run = new Run(node, first, type, task, performance.now() + node.tickMs);
    for (let store = first; await step(run, store, worked); ) {
      store = await node.database.open();
      const latest = await tasksOf(store).findOne({ _id: task._id, run: task.run, state: 'running' });
      if (!latest) break;
      Object.assign(task, latest);
      worked.more = performance.now() >= run.endsAt;
      if (worked.more) break;
    }
  } catch (error) {
    if (!node.stopping.aborted) await noteTrouble(node, task, error);
  } finally {
    run?.close();
  }
  return worked;
}

/** Works on all running tasks side by side, on one range of each at a time. */
export function taskWorker(node: TaskContext): (store: Store) => Promise<Worked> {
  /** Ticks overlap, and without this each would add to a task's concurrency in this process. */
  const busy = new Set<string>();
  let scheduledFor: string | undefined;
  return async (store) => {
    if (scheduledFor !== store.storeId) await scheduleScrub(node, store);
    scheduledFor = store.storeId;
    const due = await tasksOf(store)
      .find({ wakeAt: { $lte: store.now } })
      .toArray();
    const working = due.map(async (task): Promise<Worked | undefined> => {
      if (await endWithKey(store, task)) return undefined;
      if (task.endedAt) return wake(store, task).then(() => undefined);
      // Without the type here, it may be that another process of the node has it.
      const type = node.taskTypes.get(task.type);
      if (!type || busy.has(task._id)) return undefined;
      busy.add(task._id);
      return workOn(node, store, type, task).finally(() => busy.delete(task._id));
    });
    const results = await allFinished(working);
    return { handled: sum(results, (result) => result?.handled ?? 0), more: results.some((result) => result?.more) };
  };
}
