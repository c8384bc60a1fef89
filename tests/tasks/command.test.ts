import { readFileSync } from 'node:fs';
import { expect, inject, onTestFinished, test } from 'vitest';
import { DropmeshError } from '../../shared/base/errors.ts';
import { run, runJson, start } from '../cli/support.ts';
import { clientOf } from '../functions/services/support.ts';
import { useNodes } from '../support/in-process.ts';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { gate, taskShows, withNumbers } from './support.ts';

const [a] = useNodes('a');

test("the manual's task type runs in a real node", async () => {
  expect(readFileSync('docs/tasks.md', 'utf8')).toContain(readFileSync('examples/find-empty.mjs', 'utf8'));
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], {
    flags: ['--plugin', 'examples/find-empty.mjs'],
  });
  onTestFinished(() => mesh.close());
  const [node] = mesh.nodes;
  mesh.run(['tick', '--nodes', mesh.urls, '--every', '100ms']);
  await clientOf(node).put('text', { producer: 'p1', filename: 'full' });
  const { id } = await clientOf(node).put(' \n', { producer: 'p2', filename: 'blank\x1b' });
  const { code, out } = await run(node, ['task', 'start', 'find-empty', 'producers:=["p1", "p2"]', '--wait']);
  expect(code).toBe(1);
  expect(out).toMatch(/State +done\nItems +2\/2: 1 succeeded, 1 failed\nOutcomes +1 has content/);
  expect(out).toContain(`${id} blank\\u001b: its 2 bytes are blank`);
});

test('a task is steered by command', async () => {
  const held = gate();
  await withNumbers(a, { handle: (item) => (item < 20 ? undefined : held) });
  const { json: task } = await runJson(a, ['task', 'start', 'numbers', 'count:=40', '--params', '{"ranges": 1}']);
  expect(task.params).toEqual({ count: 40, ranges: 1 });
  const after = async (action, ...flags) => (await runJson(a, ['task', action, task.id, ...flags])).json;
  expect(await after('tune', '--concurrency', 2, '--queue-limit', 3)).toMatchObject({ concurrency: 2, queueLimit: 3 });
  for (const [action, state] of Object.entries({
    pause: 'paused',
    resume: 'running',
    cancel: 'cancelled',
    retry: 'running',
  }))
    expect((await after(action)).state).toBe(state);
  const tick = a.taskTick();
  await taskShows(a, task, { succeeded: 20 });
  expect((await run(a, ['task'])).out).toMatch(new RegExp(`${task.id} +numbers +running +20/40`));
  held.open();
  await tick;
});

test('--wait says why a task waits', async () => {
  await withNumbers(a, { read: () => Promise.reject(new DropmeshError('folder_unavailable', 'the share is away')) });
  const waiting = start(a, ['task', 'start', 'numbers', '--wait']);
  await waiting.says(/Waiting for task/);
  await a.taskTick();
  await waiting.says(/the task waits: .*the share is away/);
  expect(waiting.output.match(/the task waits/g)).toHaveLength(1);
});

test.each([
  [['stop', 'x'], 2, /the action must be one of start, status/],
  [['start', 'scrub', 'prefix'], 2, /NAME=TEXT or NAME:=JSON/],
  [['start', 'scrub', 'prefx=a'], 2, /params.prefx is not an option/],
  [['status', 'abc'], 3, /has no task with this id/],
  [['cancel', '../files'], 2, /must be the id of a task/],
])('task %j is refused', async (args, code, message) => {
  expect(await run(a, ['task', ...args])).toMatchObject({ code, err: expect.stringMatching(message) });
});
