import { expect, test } from 'vitest';
import { DropmeshError } from '../../../client/index.ts';
import { limits } from '../../../shared/base/limits.ts';
import { useNodes } from '../../support/in-process.ts';
import { until } from '../../support/wait.ts';
import { finish, gate, numbers, readNumbers, runTask, taskShows, withNumbers } from '../../tasks/support.ts';

const [a, twin] = useNodes('a', 'twin');
const sorted = (list) => list.toSorted((x, y) => x - y);

test.each([0, 60_000])('every item is handled once, with ticks of %i ms', async (tickMs) => {
  const seen = [];
  await withNumbers(a, { handle: (item) => (seen.push(item) % 2 ? 'odd' : undefined) }, { tickMs });
  const task = await runTask(a, 'numbers', { ranges: 2 });
  expect(task).toMatchObject({ state: 'done', total: 50, succeeded: 50, failed: 0, active: 0, queued: 0 });
  expect(task).toMatchObject({ outcomes: { odd: 25 }, ranges: { total: 2, done: 2 }, secondsLeft: null });
  expect(sorted(seen)).toEqual(numbers(50));
});

test('a full queue blocks the reader, and tuning takes hold while the task runs', async () => {
  const held = gate();
  let pages = 0;
  const read = (bounds, cursor) => ++pages && readNumbers(bounds, cursor);
  const client = await withNumbers(a, { read, handle: () => held });
  const task = await client.startTask({ type: 'numbers', params: { count: 1000 }, concurrency: 2, queueLimit: 5 });
  const tick = a.taskTick();
  await taskShows(a, task, { active: 2, queued: 5, total: 1000 });
  expect(pages).toBe(1);
  // A second tick of the same process adds nothing.
  expect(await a.taskTick()).toMatchObject({ handled: 0 });
  await client.changeTask(task.id, { concurrency: 16, queueLimit: 20 });
  await taskShows(a, task, { active: 16, queued: 20, concurrency: 16, queueLimit: 20 });
  expect(pages).toBe(4);
  held.open();
  expect(await tick).toMatchObject({ handled: 1000, more: false });
});

test('the checkpoint waits for a slow item, and the next holder repeats only that one', async () => {
  const [stopping, seen] = [new AbortController(), []];
  const client = await withNumbers(a, { handle: (item) => (item === 3 ? gate() : undefined) });
  a.context.stopping = stopping.signal;
  const task = await client.startTask({ type: 'numbers' });
  const tick = a.taskTick();
  await taskShows(a, task, { succeeded: 24, active: 1 });
  stopping.abort();
  await tick;
  await withNumbers(a, { handle: (item) => void seen.push(item) });
  expect(await finish(a, task)).toMatchObject({ state: 'done', succeeded: 25, failed: 0 });
  expect(seen).toEqual([3]);
});

test('one slow item lets the others get only so far ahead', async () => {
  const held = gate();
  const client = await withNumbers(a, { handle: (item) => (item === 0 ? held : undefined) });
  const task = await client.startTask({ type: 'numbers', params: { count: 2 * limits.taskLead } });
  const tick = a.taskTick();
  const { succeeded } = await taskShows(a, task, { active: 1, queued: 0 });
  expect(succeeded).toBeLessThan(limits.taskLead + 200);
  held.open();
  expect((await tick).handled).toBe(2 * limits.taskLead);
});

test('two processes take different ranges, and a later stage waits for both', async () => {
  const [held, seen] = [gate(), []];
  const split = () => [{ bounds: [0, 1] }, { bounds: [1, 2] }, { bounds: [2, 3], stage: 1 }];
  const handle = (item) => seen.push(item) && (item === 0 ? held : undefined);
  const client = await withNumbers(a, { split, handle });
  await withNumbers(twin, { split, handle }, { uri: a.ownUri });
  const task = await client.startTask({ type: 'numbers' });
  const tick = a.taskTick();
  await until('the first range is taken', () => seen.length > 0);
  expect(await twin.taskTick()).toMatchObject({ handled: 1 });
  expect(seen).toEqual([0, 1]);
  expect(await client.task(task.id)).toMatchObject({ total: null, secondsLeft: null });
  held.open();
  await tick;
  expect(await client.task(task.id)).toMatchObject({ state: 'done', total: 3, succeeded: 3 });
});

test('a holder whose lease has run out can no longer count', async () => {
  const held = gate();
  const client = await withNumbers(a, {
    handle: () => held.then(() => Promise.reject(new DropmeshError('x.late', 'late'))),
  });
  await withNumbers(twin, {}, { uri: a.ownUri });
  const task = await client.startTask({ type: 'numbers' });
  const tick = a.taskTick();
  await taskShows(a, task, { active: 4 });
  await a.db.collection('leases').updateMany({}, { $set: { expiresAt: new Date(0) } });
  await twin.taskTick();
  held.open();
  await tick;
  expect(await finish(a, task)).toMatchObject({ state: 'done', succeeded: 25, failed: 0 });
  expect(await client.taskFailures(task.id)).toEqual({ failures: [], next: null });
});

test('a failing item is tried again, then recorded, and a retry runs only those', async () => {
  const tries = new Map();
  let broken = [1, 2, 4, 5];
  const handle = (item) => {
    tries.set(item, (tries.get(item) ?? 0) + 1);
    if (item === 0 && tries.get(item) < 3) throw new Error('not yet');
    if (!broken.includes(item)) return undefined;
    if (item === 4) return gate();
    if (item === 5) return { resume: 1n };
    throw item === 1 ? new Error('$broken') : new DropmeshError('numbers.bad', 'no use');
  };
  const client = await withNumbers(a, { handle, timeoutMs: 300 });
  const task = await runTask(a, 'numbers');
  expect(task).toMatchObject({ state: 'done', total: 25, succeeded: 21, failed: 4 });
  expect(task.errors).toEqual({
    1: '$broken',
    2: 'no use',
    4: 'it took over 0.3 s',
    5: expect.stringMatching(/MessagePack/),
  });
  expect([0, 1, 2, 3].map((item) => tries.get(item))).toEqual([3, 3, 1, 1]);

  broken = [2];
  tries.clear();
  expect(await client.retryTask(task.id)).toMatchObject({ state: 'running', failed: 4 });
  const retried = await finish(a, task);
  expect([retried.total, retried.succeeded, retried.failed, retried.errors]).toEqual([25, 24, 1, { 2: 'no use' }]);
  expect(sorted([...tries.keys()])).toEqual([1, 2, 4, 5]);
  broken = [];
  await client.retryTask(task.id);
  const last = await finish(a, task);
  expect([last.succeeded, last.failed, last.errors]).toEqual([25, 0, {}]);
  await expect(client.retryTask(task.id)).rejects.toThrow('no item of this task has failed');
});

test('a long item goes on in the next tick, from where it was', async () => {
  const steps = [];
  const handle = (_, { resume = 0 }) => (steps.push(resume) < 4 ? { resume: resume + 1 } : 'long');
  await withNumbers(a, { handle }, { tickMs: 0 });
  expect(await runTask(a, 'numbers', { count: 1 })).toMatchObject({ succeeded: 1, outcomes: { long: 1 } });
  expect(steps).toEqual([0, 1, 2, 3]);
});

test('an item that always fails in its second step is given up', async () => {
  let steps = 0;
  await withNumbers(a, { handle: () => (++steps % 2 ? { resume: 1 } : Promise.reject(new Error('again'))) });
  expect(await runTask(a, 'numbers', { count: 1 })).toMatchObject({ state: 'done', failed: 1 });
});

test.each([
  ['a peer', new DropmeshError('unreachable', 'away')],
  ["MongoDB's socket", Object.assign(new Error('away'), { code: 'ECONNRESET', syscall: 'write' })],
])('an outage of %s makes the task wait, but one unreachable item among others just fails', async (_, outage) => {
  let isAway = (_item) => true;
  const handle = (item) => (isAway(item) ? Promise.reject(outage) : undefined);
  const client = await withNumbers(a, { handle });
  const task = await client.startTask({ type: 'numbers' });
  await a.taskTick();
  expect(await client.task(task.id)).toMatchObject({ state: 'running', failed: 0, error: 'away' });
  isAway = (item) => item === 0;
  expect(await finish(a, task)).toMatchObject({ state: 'done', succeeded: 24, errors: { 0: 'away' } });
});

test('a source that fails makes the task wait, then fail; a retry goes on from the checkpoint', async () => {
  const seen = [];
  let down = true;
  const read = (bounds, cursor) =>
    down && cursor === 20 ? Promise.reject(new Error('it is away')) : readNumbers(bounds, cursor);
  const client = await withNumbers(a, { read, handle: (item) => void seen.push(item) });
  const task = await client.startTask({ type: 'numbers' });
  await a.taskTick();
  expect(await client.task(task.id)).toMatchObject({ state: 'running', succeeded: 20, error: 'it is away' });
  for (let troubles = 1; troubles < limits.taskTroubles; troubles++) {
    // Resuming ends the wait.
    await client.changeTask(task.id, { state: 'running' });
    await a.taskTick();
  }
  expect(await client.task(task.id)).toMatchObject({ state: 'failed', error: 'it is away' });
  down = false;
  await client.retryTask(task.id);
  expect(await finish(a, task)).toMatchObject({ state: 'done', succeeded: 25, error: null });
  expect(sorted(seen)).toEqual(numbers(25));
});

test.each([
  [{ split: () => [{ bounds: 1, total: -1 }] }, /split.0.total must be a whole number/],
  [{ split: () => undefined }, /split is missing/],
  [{ read: () => [1, 2] }, /read must return \{ items, next \}/],
  [{ read: () => ({ items: [], next: 1n }) }, /MessagePack cannot carry/],
])('a type that breaks the rules fails its task at once: %#', async (overrides, error) => {
  await withNumbers(a, overrides);
  expect(await runTask(a, 'numbers')).toMatchObject({ state: 'failed', error: expect.stringMatching(error) });
});

test('what a type opens is shared within a tick and closed after it, and its notes are kept once', async () => {
  const log = [];
  const open = ({ count }) => log.push(`open ${count}`);
  const handle = (_, { use, note }) => use(open, () => log.push('close')).then(() => note('a $note'));
  await withNumbers(a, { handle });
  expect(await runTask(a, 'numbers', { ranges: 2 })).toMatchObject({ succeeded: 50, notes: ['a $note'] });
  expect(log).toEqual(['open 25', 'close']);
});

test('replication goes on while a task holds its tick', async () => {
  const held = gate();
  const client = await withNumbers(a, { handle: () => held });
  const task = await client.startTask({ type: 'numbers' });
  const tick = a.taskTick();
  await taskShows(a, task, { active: 4 });
  await client.put('x', { producer: 'p', filename: 'f', copies: 1 });
  expect(await a.tick()).toMatchObject({ ran: true, sent: 1 });
  held.open();
  await tick;
});
