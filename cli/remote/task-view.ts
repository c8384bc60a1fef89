import { setTimeout as sleep } from 'node:timers/promises';
import { Format } from 'cli-progress';
import ms from 'ms';
import type { DropmeshClient, TaskInfo } from '../../client/index.ts';
import { limits } from '../../shared/base/limits.ts';
import { table, warn } from './output.ts';
import { createBar } from './progress.ts';
import { retrying } from './retry.ts';

function countsOf({ succeeded, failed, total }: TaskInfo): string {
  return `${succeeded + failed}/${total ?? '?'}`;
}

function leftOf({ secondsLeft }: TaskInfo): string {
  return secondsLeft === null ? '?' : ms(secondsLeft * 1000 || 1000);
}

export function listOfTasks(tasks: TaskInfo[]): string[] {
  const rows = tasks.map((task) => {
    const { id, type, state, failed, startedAt, params } = task;
    return [id, type, state, countsOf(task), failed, startedAt, JSON.stringify(params)];
  });
  return table([['ID', 'TYPE', 'STATE', 'ITEMS', 'FAILED', 'STARTED', 'PARAMETERS'], ...rows], [3, 4]);
}

export function describeTask(task: TaskInfo): string[] {
  const { id, type, state, params, succeeded, failed, active, queued, concurrency, queueLimit, everyMs, nextRunAt } =
    task;
  const outcomes = Object.entries(task.outcomes).map(([word, count]) => `${count} ${word}`);
  const rows = [
    ['Task', `${id} (${type} ${JSON.stringify(params)})`],
    ['State', `${state}${task.error ? `: ${task.error}` : ''}`],
    ['Items', `${countsOf(task)}: ${succeeded} succeeded, ${failed} failed`],
    outcomes.length > 0 && ['Outcomes', outcomes.join(', ')],
    ['Rate', `${task.rate}/s${state === 'running' ? `, ${leftOf(task)} left` : ''}`],
    !task.endedAt && [
      'Workers',
      `${active} active, ${queued} queued; concurrency ${concurrency}, queue limit ${queueLimit}`,
    ],
    everyMs !== null && [
      'Repeats',
      `after ${ms(everyMs)}; this is run ${task.run}${nextRunAt ? `, the next is at ${nextRunAt}` : ''}`,
    ],
    ...task.notes.map((note) => ['Note', note]),
  ];
  return table(rows.filter((row) => row !== false));
}

/** Resolves with the task once this run has ended. */
export async function followTask(client: DropmeshClient, first: TaskInfo, retries: number): Promise<TaskInfo> {
  let task = first;
  let told: string | null = null;
  const bar = createBar((options) => {
    const { state, total, succeeded, failed, rate, error } = task;
    const share = total ? (succeeded + failed) / total : 0;
    const pace =
      state === 'running' && !error ? `${rate}/s  ${leftOf(task)} left` : error ? 'waiting after an error' : state;
    return `[${Format.BarFormat(share, options)}] ${countsOf(task)}  ${failed} failed  ${pace}`;
  });
  bar.start(1, 0);
  try {
    while (!task.endedAt && task.run === first.run) {
      if (task.error && task.error !== told) warn(`the task waits: ${task.error}`);
      told = task.error;
      await sleep(limits.taskCheckpointMs / 2);
      task = await retrying(retries, () => client.task(first.id));
    }
    return task;
  } finally {
    bar.stop();
  }
}
