import { expect, test } from 'vitest';
import { run } from '../../cli/support.ts';
import { stall, useNodes } from '../../support/in-process.ts';
import { scrape } from '../../support/metrics.ts';
import { until } from '../../support/wait.ts';
import { clientOf, failure, openShop, shop } from './support.ts';

const [a, b, c] = useNodes('a', 'b', 'c');
const note = (number, node) => clientOf(a).service(shop).note(number, { node });
const drained = (what, condition) => until(what, async () => (await a.taskTick()) && condition());

test('a call is saved before it returns, delivered by a tick, and then removed', async () => {
  const [here, there] = [await openShop(a), await openShop(b)];
  await note(1, 'b');
  await note(2);
  expect([here.notes, there.notes]).toEqual([[], []]);
  expect((await a.status()).outbox.map(({ target, waiting }) => `${target} ${waiting}`)).toEqual([
    'node:a 1',
    'node:b 1',
  ]);
  expect(await a.taskTick()).toMatchObject({ delivered: 2 });
  expect([here.notes, there.notes, (await a.status()).outbox]).toEqual([[2], [1], []]);
});

test('a call that could never arrive is refused at once', async () => {
  expect(await failure(note(1, 'nobody'))).toMatchObject({ code: 'unknown_node' });
  expect(await failure(note('one', 'b'))).toMatchObject({ code: 'bad_request' });
  expect((await a.status()).outbox).toEqual([]);
});

test('a target that hangs holds up no other, in its tick or the next', async () => {
  const [hanging, live] = [await openShop(b), await openShop(c)];
  const held = stall(b, '/rpc/shop/note');
  await note(1, 'b');
  await note(2, 'c');
  const first = a.taskTick();
  await held.reached;
  await note(3, 'c');
  await drained('c has both', () => live.notes.length === 2);
  expect(hanging.notes).toEqual([]);
  held.release();
  await first;
  expect(hanging.notes).toEqual([1]);
});

test('the absence of a target parks nothing', async () => {
  await a.configure({ outboxAttempts: 1 });
  const seen = await openShop(b);
  await note(1, 'b');
  b.down = true;
  await drained('it was tried three times', () => b.calls.length >= 3);
  expect((await a.status()).outbox).toMatchObject([
    { waiting: 1, parked: 0, lastError: expect.stringMatching(/cannot reach/) },
  ]);
  b.down = false;
  await drained('it has arrived', () => seen.notes.length === 1);
});

test('a call that keeps failing is parked and shown, lets the others pass, and is retried by command', async () => {
  await a.configure({ outboxAttempts: 2 });
  const seen = await openShop(b);
  seen.refusing = true;
  await note(-1, 'b');
  await note(-2, 'b');
  await note(3, 'b');
  await drained('two are parked', async () => (await a.status()).parked.length === 2);
  const { parked } = await a.status();
  expect(parked[0]).toMatchObject({
    target: 'node:b',
    topic: 'shop.note',
    attempts: 2,
    lastError: expect.stringMatching(/below zero/),
  });
  expect([seen.notes, (await scrape(a))['dropmesh_outbox_parked{target="node:b"}']]).toEqual([[3], 2]);
  expect(await run(a, ['status'])).toMatchObject({
    code: 1,
    out: expect.stringContaining('2 messages for node:b parked'),
  });

  seen.refusing = false;
  expect((await run(a, ['outbox', 'discard', parked[1].id])).out).toBe('1 message discarded\n');
  expect((await run(a, ['outbox', 'retry'])).out).toBe('1 message will be tried again\n');
  await a.taskTick();
  expect([seen.notes.length, (await a.status()).outbox]).toEqual([2, []]);
  expect(seen.ids.filter((id) => id === parked[0].id)).toHaveLength(3);
});
