import * as v from 'valibot';
import type { DropmeshClient, TaskInfo } from '../../client/index.ts';
import { limits } from '../../shared/base/limits.ts';
import { digits } from '../../shared/base/values.ts';
import { type Flags, usageError, type Values } from '../flags/command.ts';
import { Switch, Text } from '../flags/flags.ts';
import { defineRemoteCommand, retriesFlag } from '../remote/command.ts';
import { exitCodes, print, warn } from '../remote/output.ts';
import { describeTask, followTask, listOfTasks } from '../remote/task-view.ts';

const Json = v.pipe(v.string(), v.parseJson({}, 'must be JSON'));

const flags = {
  params: {
    schema: v.optional(
      v.pipe(
        Json,
        v.check((value) => value?.constructor === Object, 'must be a JSON object'),
      ),
    ),
    value: 'JSON',
    help: 'The parameters as one object; NAME=TEXT and NAME:=JSON add to it',
  },
  ranges: {
    schema: v.optional(v.pipe(Json, v.array(v.unknown(), 'must be a JSON list'))),
    value: 'JSON',
    help: "Your own ranges' bounds, as a list",
  },
  repeat: { schema: v.optional(Text), value: 'TIME', help: 'Run again this long after each run has ended' },
  concurrency: {
    schema: v.optional(digits(1, limits.taskConcurrency)),
    value: 'N',
    help: 'Items that a process works on at once',
  },
  'queue-limit': { schema: v.optional(digits(1, limits.taskQueue)), value: 'N', help: 'Items that it reads ahead' },
  wait: { schema: Switch, help: 'Show a progress bar until the task has ended' },
  ...retriesFlag,
} satisfies Flags;

type Options = Values<typeof flags>;

function parameterOf(operand: string): [string, unknown] {
  const [, name, isJson, text = ''] = /^([^:=]+)(:?)=(.*)$/s.exec(operand) ?? [];
  if (!name) throw usageError('a parameter must read NAME=TEXT or NAME:=JSON');
  const value = isJson ? v.safeParse(Json, text) : { success: true, output: text };
  if (!value.success) throw usageError(`the parameter ${name} must be JSON after :=`);
  return [name, value.output];
}

function act(client: DropmeshClient, options: Options, [action, name, ...rest]: string[]): Promise<TaskInfo> {
  const tuning = { concurrency: options.concurrency, queueLimit: options['queue-limit'] };
  const actions: Record<string, (name: string) => Promise<TaskInfo>> = {
    start(type) {
      const params = { ...(options.params as object), ...Object.fromEntries(rest.map(parameterOf)) };
      return client.startTask({ type, params, ranges: options.ranges, every: options.repeat, ...tuning });
    },
    status: (id) => client.task(id),
    tune(id) {
      if (!tuning.concurrency && !tuning.queueLimit) throw usageError('tune needs --concurrency or --queue-limit');
      return client.changeTask(id, tuning);
    },
    pause: (id) => client.changeTask(id, { state: 'paused' }),
    resume: (id) => client.changeTask(id, { state: 'running', ...tuning }),
    cancel: (id) => client.cancelTask(id),
    retry: (id) => client.retryTask(id),
  };
  const run = Object.entries(actions).find(([known]) => known === action)?.[1];
  if (!run) throw usageError(`the action must be one of ${Object.keys(actions).join(', ')}`);
  if (!name) throw usageError(`${action} needs ${action === 'start' ? 'a type' : 'an id'}; dropmesh task lists them`);
  if (action !== 'start' && rest.length > 0) throw usageError(`${action} takes one id`);
  return run(name);
}

async function showAll(client: DropmeshClient, json: boolean): Promise<void> {
  const page = await client.tasks();
  if (json) return void (await print([JSON.stringify(page)]));
  await print([
    ...(page.tasks.length > 0 ? listOfTasks(page.tasks) : ['This node has no tasks.']),
    '',
    `Types: ${page.types.map(({ name }) => name).join(', ')}`,
    ...(page.nextScrubAt ? [`Next scrub: ${page.nextScrubAt}`] : []),
  ]);
}

async function showFailures(client: DropmeshClient, { id, failed }: TaskInfo): Promise<void> {
  const { failures, next } = await client.taskFailures(id);
  await print([
    '',
    ...failures.map(({ item, error }) => `${item}: ${error}`),
    ...(next ? [`... and ${failed - failures.length} more, at /tasks/${id}/failures`] : []),
  ]);
}

export const command = defineRemoteCommand({
  usage: 'task start TYPE [NAME=TEXT|NAME:=JSON ...]\n       dropmesh task [status|tune|pause|resume|cancel|retry ID]',
  about: "Starts, shows and steers a node's long jobs. They go on when this command ends.",
  operands: true,
  flags,
  examples: [
    ['task', 'The tasks, and the types that the node has'],
    ['task start scrub --wait', 'Check every byte now'],
    ['task start export prefix=scans/', 'Write files into the configured folder'],
    ['task start reconcile dryRun:=true', 'A parameter that is no text'],
    ['task tune ID --concurrency 16', 'While it runs'],
    ['task retry ID --wait', 'Run its failed items again'],
  ],
  exits: {
    0: 'Done',
    1: 'Refused; with --wait also: it failed, was cancelled, or has failed items',
    3: 'No such task',
  },
  async run(client, options, operands) {
    const { json, wait, retries } = options;
    if (operands.length === 0 || operands.join() === 'status') return showAll(client, json).then(() => exitCodes.done);
    let task = await act(client, options, operands);
    if (wait && !json && !task.endedAt) await print([`Waiting for task ${task.id}; it goes on after Ctrl-C.`]);
    const { run } = task;
    if (wait) task = await followTask(client, task, retries);
    if (task.run !== run) {
      warn(`it is unknown how run ${run} ended: the task has begun its next`);
      return exitCodes.unknown;
    }
    await print(json ? [JSON.stringify(task)] : describeTask(task));
    if (!json && task.failed > 0 && (wait || operands[0] === 'status')) await showFailures(client, task);
    return wait && (task.failed > 0 || task.state === 'failed' || task.state === 'cancelled')
      ? exitCodes.failed
      : exitCodes.done;
  },
});
