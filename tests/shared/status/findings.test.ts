import { once } from 'node:events';
import { createServer } from 'node:http';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { run, runJson } from '../../cli/support.ts';
import { clientOf, openShop, shop } from '../../functions/services/support.ts';
import { stall, tickUntil, useNodes } from '../../support/in-process.ts';
import { scrape } from '../../support/metrics.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';
import { finish, withNumbers } from '../../tasks/support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;

/** The problems that node a shows, once its tick has asked the others. */
async function problems() {
  await a.tick();
  return (await a.status()).findings.filter(({ level }) => level === 'problem');
}

beforeEach(async () => {
  for (const node of nodes) await node.tick();
  expect(await problems()).toEqual([]);
});

test('/status calls no peer while ticks keep their findings fresh, and else does not guess', async () => {
  b.calls = [];
  await a.status();
  expect(b.calls).toEqual([]);
  // Only b's: on a busy machine c might not answer in time either.
  const at = new Date(Date.now() - 2 * limits.tickingMs);
  await a.db.collection('peerStatus').updateOne({ _id: 'b' }, { $set: { at } });
  const stalled = stall(b);
  onTestFinished(stalled.release);
  expect((await a.status()).findings).toMatchObject([{ level: 'problem', kind: 'unknown', subject: 'b' }]);
});

test('a tick leaves a peer that was well alone until it is due, and asks one with a problem each time', async () => {
  const asksAfter = async ($set) => {
    await a.db.collection('peerStatus').updateOne({ _id: 'b' }, { $set });
    b.calls = [];
    await a.json('/sync-tick', { method: 'POST' });
    return b.calls.includes('/status');
  };
  const inMs = (ms) => new Date(Date.now() + ms);
  expect(await asksAfter({ dueAt: inMs(limits.peerStatusMs - 100) })).toBe(false);
  expect(await asksAfter({ dueAt: inMs(-100) })).toBe(true);
  // As after the clock was set back.
  expect(await asksAfter({ dueAt: inMs(10 * limits.peerStatusMs) })).toBe(true);
  const findings = [{ level: 'problem' }];
  expect(await asksAfter({ dueAt: inMs(limits.peerStatusMs - 100), summary: { findings } })).toBe(true);
});

test('a failing node is one problem, however many nodes see it', async () => {
  c.down = true;
  await b.tick();
  expect(await problems()).toMatchObject([{ kind: 'peer', subject: 'c', node: 'a' }]);
});

test('a message that is parked on another node is a problem, and retry and discard reach it', async () => {
  await b.configure({ outboxAttempts: 1 });
  const seen = await openShop(c);
  seen.refusing = true;
  for (const number of [-1, -2]) await clientOf(b).service(shop).note(number, { node: 'c' });
  await b.taskTick();
  expect(await problems()).toMatchObject([{ kind: 'parked', node: 'b' }]);
  expect(await run(a, ['status'])).toMatchObject({
    code: 1,
    out: expect.stringContaining('2 messages for node:c parked on node b'),
  });

  const { parked } = (await runJson(a, ['outbox'])).json;
  expect(parked).toMatchObject([{ node: 'b' }, { node: 'b' }]);
  expect(await run(a, ['outbox', 'discard', parked[0].id])).toMatchObject({ code: 0, out: '1 message discarded\n' });
  b.down = true;
  expect(await run(a, ['outbox', 'retry'])).toMatchObject({
    code: 1,
    err: expect.stringContaining('not done on node b'),
  });
  b.down = seen.refusing = false;
  expect(await run(a, ['outbox', 'retry'])).toMatchObject({ code: 0, out: '1 message will be tried again\n' });
  await b.taskTick();
  expect([seen.notes.length, await problems()]).toEqual([1, []]);
});

test.each([
  ['is dead', (response) => response.destroy()],
  ['refuses', (response) => response.writeHead(500).end()],
])('a receiver that %s is a note at first, and a problem after a minute', async (_name, answer) => {
  const server = createServer((_, response) => answer(response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const webhookSecret = `whsec_${Buffer.alloc(32, 1).toString('base64')}`;
  await b.configure({ events: { webhooks: [`http://127.0.0.1:${server.address().port}/`], webhookSecret } });
  await b.store(new Sample(), 3);
  await until('it was tried', async () => (await b.taskTick()) && (await b.status()).outbox[0]?.lastError);
  expect(await problems()).toEqual([]);
  await b.db.collection('outbox').updateMany({}, { $set: { createdAt: new Date(Date.now() - 2 * limits.overdueMs) } });
  expect(await problems()).toMatchObject([{ kind: 'undelivered', node: 'b' }]);
  expect(await scrape(b)).toMatchObject({ 'dropmesh_problems{kind="undelivered"}': 1 });
});

test('a task with failed items is a problem until it is retried, started again or dismissed', async () => {
  let broken = true;
  const client = await withNumbers(b, {
    handle(item) {
      if (broken && item === 3) throw new Error('no good');
    },
  });
  const fail = async () => {
    broken = true;
    const task = await finish(b, await client.startTask({ type: 'numbers' }));
    expect(await problems()).toMatchObject([
      { kind: 'task', message: `task ${task.id} (numbers) on node b has 1 failed item` },
    ]);
    broken = false;
    return task;
  };
  await finish(b, await client.retryTask((await fail()).id));
  expect(await problems()).toEqual([]);
  await fail();
  await finish(b, await client.startTask({ type: 'numbers' }));
  expect(await problems()).toEqual([]);
  await client.cancelTask((await fail()).id);
  expect(await problems()).toEqual([]);
});

test('a task that has failed as a whole is a problem', async () => {
  const client = await withNumbers(b, { split: () => 'nonsense' });
  await finish(b, await client.startTask({ type: 'numbers' }));
  expect(await problems()).toMatchObject([{ kind: 'task', message: expect.stringContaining('has failed: ') }]);
});

test('a node that lacks files is a problem everywhere, though its backlog is 0', async () => {
  await a.store(Sample.many(3), 3);
  await tickUntil(nodes, async () => expect(await problems()).toEqual([]));
  await c.empty();
  await c.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER });
  await tickUntil(nodes, async () => {
    expect(await problems()).toContainEqual(
      expect.objectContaining({ kind: 'behind', message: 'node c is behind: it lacks 3 files that its peers hold' }),
    );
  });
  expect((await a.status()).peers[1]).toMatchObject({ name: 'c', backlog: 0, filesMissing: 3 });
  expect(await scrape(c)).toMatchObject({ dropmesh_behind: 1, dropmesh_files_missing: 3 });
  await c.configure();
  await tickUntil(nodes, async () => expect(await problems()).toEqual([]));
});
