import { expect, test } from 'vitest';
import { refusal, useNodes } from '../../support/in-process.ts';
import { until } from '../../support/wait.ts';
import { finish, gate, runTask, taskShows, withNumbers } from '../../tasks/support.ts';

const [a] = useNodes('a');
const post = (body) => a.post('/tasks', JSON.stringify(body));
const makeDue = (filter = { run: { $gt: 0 } }) =>
  a.db.collection('tasks').updateMany(filter, { $set: { wakeAt: new Date(0) } });

test('the same type and parameters run once at a time, however they are written', async () => {
  await withNumbers(a);
  const bodies = [{ count: 25, ranges: 1 }, { ranges: 1, count: 25 }, {}, undefined];
  const replies = await Promise.all(bodies.map((params) => post({ type: 'numbers', params })));
  expect(replies.map(({ status }) => status).sort()).toEqual([201, 409, 409, 409]);
  const task = await replies.find(({ ok }) => ok).json();
  expect((await replies.find(({ ok }) => !ok).json()).error.message).toContain(task.id);
  expect((await post({ type: 'numbers', params: { count: 1 } })).status).toBe(201);
  await finish(a, task);
  expect((await post({ type: 'numbers' })).status).toBe(201);
});

test.each([
  [{}, 'type is missing'],
  [{ type: 'constructor' }, 'type must be one of scrub, move-blobs, export'],
  [{ type: 'numbers', params: [] }, 'params must be an object'],
  [{ type: 'numbers', params: { count: 'x' } }, 'params.count must be number'],
  [{ type: 'numbers', concurrency: 0 }, 'concurrency must be a whole number from 1'],
  [{ type: 'numbers', evry: '1h' }, 'evry is not an option'],
  [{ type: 'numbers', every: '5ms' }, 'every must be at least 1s'],
  [{ type: 'numbers', ranges: [[1, 'x']] }, 'ranges.0.1 must be number'],
  [{ type: 'scrub', ranges: ['a'] }, 'a scrub task takes no ranges'],
  [{ type: 'export' }, "params.folder must be in tasks.folders of the node's --config"],
  [{ type: 'import-gridfs', params: { source: 'mongodb://127.0.0.1:1/x' } }, 'params.source must be in tasks.gridfs'],
])('%j is refused', async (body, message) => {
  await withNumbers(a);
  const response = await post(body);
  expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringContaining(message)]);
  expect((await a.json('/tasks')).tasks).toEqual([]);
});

test("a caller's own ranges stand in for the split", async () => {
  const seen = [];
  const client = await withNumbers(a, { handle: (item) => void seen.push(item) });
  const task = await client.startTask({
    type: 'numbers',
    ranges: [
      [5, 7],
      [100, 101],
    ],
  });
  expect(await finish(a, task)).toMatchObject({ state: 'done', total: 3 });
  expect(seen).toEqual([5, 6, 100]);
});

test('a pause lets the active items end and starts no others', async () => {
  const held = gate();
  const client = await withNumbers(a, { handle: () => held });
  const task = await client.startTask({ type: 'numbers', concurrency: 1, queueLimit: 1 });
  const tick = a.taskTick();
  await taskShows(a, task, { active: 1, queued: 1 });
  await client.changeTask(task.id, { state: 'paused' });
  const checkpointAt = async () => (await a.db.collection('taskRanges').findOne()).at;
  for (const _ of [1, 2]) {
    const before = await checkpointAt();
    await until('the range has looked again', async () => (await checkpointAt()) > before);
  }
  held.open();
  await tick;
  await a.taskTick();
  expect(await client.task(task.id)).toMatchObject({ state: 'paused', succeeded: 1, active: 0, queued: 0, rate: 0 });
  expect(await refusal(post({ type: 'numbers' }))).toEqual([409, 'conflict']);
  await client.changeTask(task.id, { state: 'running' });
  expect(await finish(a, task)).toMatchObject({ state: 'done', succeeded: 25 });
  await expect(client.changeTask(task.id, { state: 'paused' })).rejects.toThrow('the task has ended');
});

test('a cancellation breaks off the active items, which do not count as failed', async () => {
  const signals = [];
  const client = await withNumbers(a, {
    handle: (item, { signal }) => (item < 5 ? undefined : signals.push(signal) && gate()),
  });
  const task = await client.startTask({ type: 'numbers' });
  const tick = a.taskTick();
  await taskShows(a, task, { succeeded: 5, active: 4 });
  expect(await client.cancelTask(task.id)).toMatchObject({ state: 'cancelled' });
  await tick;
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true, true, true]);
  expect(await client.task(task.id)).toMatchObject({ state: 'cancelled', succeeded: 5, failed: 0, active: 0 });
});

test('a task repeats until it is cancelled, and each run counts afresh', async () => {
  const client = await withNumbers(a);
  const task = await finish(a, await client.startTask({ type: 'numbers', every: '1h' }));
  expect(Date.parse(task.nextRunAt) - Date.parse(task.endedAt)).toBe(3_600_000);
  await expect(client.startTask({ type: 'numbers', every: '2h' })).rejects.toThrow(/and repeats/);
  expect(await client.changeTask(task.id, { state: 'paused' })).toMatchObject({ state: 'paused', nextRunAt: null });
  const { nextRunAt } = await client.changeTask(task.id, { state: 'running' });
  expect(nextRunAt >= task.endedAt && nextRunAt < task.nextRunAt).toBe(true);
  await a.taskTick();
  expect(await finish(a, task)).toMatchObject({ run: 2, state: 'done', total: 25, succeeded: 25 });
  expect(await a.db.collection('taskRanges').countDocuments()).toBe(1);
  expect(await client.cancelTask(task.id)).toMatchObject({ state: 'cancelled', everyMs: null, nextRunAt: null });
  expect(await client.retryTask(task.id)).toMatchObject({ state: 'running', everyMs: 3_600_000 });
  await expect(client.startTask({ type: 'numbers', every: '2h' })).rejects.toThrow(/same type and parameters/);
});

test('an unknown producer is refused, unless the task will be there for its first file', async () => {
  const client = await withNumbers(a);
  await client.put('x', { producer: 'p1', filename: 'd/x' });
  const scrub = (params, every?) => client.startTask({ type: 'scrub', params, every });
  await expect(scrub({ producer: 'pl' })).rejects.toThrow('no such producer: no node has a file of "pl"');
  expect((await scrub({ producer: 'pl' }, '1d')).notes).toEqual(['At its start, no node had a file of "pl".']);
  expect((await scrub({ producer: 'p1', prefix: 'D/' })).notes).toEqual([
    `At its start, no file's name began with "D/".`,
  ]);
  expect((await scrub({ producer: 'p1', prefix: 'd/' })).notes).toEqual([]);
});

test('an old task is removed with all that it left', async () => {
  await withNumbers(a, { handle: () => ({ resume: 1n }) }, { scrubEveryMs: 0 });
  const { id, failed } = await runTask(a, 'numbers');
  expect(failed).toBe(25);
  await makeDue();
  await a.taskTick();
  expect(await refusal(a.request(`/tasks/${id}`))).toEqual([404, 'not_found']);
  for (const name of ['tasks', 'taskRanges', 'taskFailures', 'leases'])
    expect(await a.db.collection(name).countDocuments({ _id: { $ne: 'mesh/collect' } }), name).toBe(0);
});

test('tasks and failures come in pages', async () => {
  const client = await withNumbers(a, { handle: () => ({ resume: 1n }) });
  const [older, newer] = [await runTask(a, 'numbers', { count: 1 }), await runTask(a, 'numbers', { count: 3 })];
  const first = await client.tasks({ limit: 1 });
  const second = await client.tasks({ limit: 1, cursor: first.next });
  expect([first.tasks[0].id, second.tasks[0].id, second.next]).toEqual([newer.id, older.id, null]);
  const { failures, next } = await client.taskFailures(newer.id, { limit: 2 });
  const rest = await client.taskFailures(newer.id, { cursor: next });
  expect([...failures, ...rest.failures].map(({ item }) => item).sort()).toEqual(['0', '1', '2']);
});

test('a scrub is due each month unless that is switched off, and one by hand needs no wait', async () => {
  await a.taskTick();
  const { tasks, nextScrubAt } = await a.json('/tasks');
  expect([tasks, Math.round((Date.parse(nextScrubAt) - Date.now()) / 86_400_000)]).toEqual([[], 30]);
  expect(await runTask(a, 'scrub')).toMatchObject({ state: 'done', total: 0 });
  await makeDue({ _id: 'scrub' });
  await a.taskTick();
  expect(await finish(a, { id: 'scrub' })).toMatchObject({ state: 'done', run: 1, nextRunAt: expect.any(String) });
  await a.configure({ scrubEveryMs: 0 });
  await a.taskTick();
  expect((await a.json('/tasks')).nextScrubAt).toBeNull();
});

test.each([
  [{ name: 'scrub' }, 'there is a task type scrub already'],
  [{ name: 'a b' }, 'task.name must be a letter'],
  [{ handle: undefined }, 'task.handle must be a function'],
])('a plug-in cannot add the type %j', (overrides, message) =>
  expect(withNumbers(a, overrides)).rejects.toThrow(message),
);
