import { expect, inject, test } from 'vitest';
import { callsService } from '../../../shared/protocol/calls-service.ts';
import { clientOf } from '../../functions/services/support.ts';
import { useNodes } from '../../support/in-process.ts';
import { freshDatabase } from '../../support/mesh.ts';
import { reservePort } from '../../support/ports.ts';
import { runDropmesh } from '../../support/process.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';
import { gate, runTask } from '../../tasks/support.ts';
import { receiver, sendTo, skipWaits } from './support.ts';

const [a] = useNodes('a');
const named = (...names) => names.map((filename) => new Sample({ filename }));

test('a receiver that hangs holds up neither ingest nor another receiver', async () => {
  const [stuck, quick, held] = [await receiver(), await receiver(), gate()];
  stuck.answer = () => held;
  await sendTo([a], [stuck.url, quick.url]);
  await a.store(named('1'));
  const tick = a.taskTick();
  await until('both are asked', () => stuck.requests.length + quick.events.length === 2);
  await a.store(named('2'));
  await until('the second is through', () => a.taskTick().then(() => quick.events.length === 2));
  expect(stuck.events).toEqual([]);
  held.open(200);
  await tick;
  await skipWaits([a]);
  await a.taskTick();
  expect(stuck.heard()).toEqual(['index 1', 'index 2']);
});

test('a refused message is parked, and /events and /metrics show how the webhook does', async () => {
  const hook = await receiver();
  hook.answer = ({ value }) => (value.filename === 'bad' ? 500 : 200);
  await sendTo([a], [`${hook.url.replace('//', '//user:p%40ss@')}/hooks/secret?key=secret`], { outboxAttempts: 2 });
  await a.taskTick();
  await a.store(named('bad', 'good'));
  for (const _ of [1, 2, 3]) await skipWaits([a]).then(() => a.taskTick());
  expect([hook.requests[0].url, hook.requests[0].headers.authorization]).toEqual([
    '/hooks/secret?key=secret',
    `Basic ${btoa('user:p@ss')}`,
  ]);
  const { channels } = await clientOf(a).events();
  expect(channels).toMatchObject([
    {
      name: 'webhook:1',
      address: hook.url,
      produced: 2,
      waiting: 0,
      parked: 1,
      latest: [{ type: 'index', filename: 'good' }],
    },
  ]);
  expect(channels[0].consumers).toMatchObject([{ consumed: 1, lag: 1 }]);
  expect(channels[0].producedRate).toBeGreaterThan(channels[0].consumers[0].consumedRate);
  const metrics = await (await a.request('/metrics')).text();
  expect(metrics).toContain('dropmesh_events_parked{channel="webhook:1"} 1');
  expect(metrics).toContain('dropmesh_events_lag{channel="webhook:1",consumer="receiver"} 1');
  const status = await a.status();
  expect(status.parked).toMatchObject([{ topic: 'file.index', lastError: `${hook.url} answered with status 500` }]);
  expect(JSON.stringify([status, channels, metrics])).not.toMatch(/secret|p%40ss/);

  hook.answer = () => 200;
  await clientOf(a).service(callsService).retry({});
  await a.taskTick();
  expect(hook.heard()).toEqual(['index bad', 'index good']);
});

test('messages wait while the receiver is away, follow it to a new URL, and can be given up with it', async () => {
  const away = `http://127.0.0.1:${await reservePort()}`;
  await sendTo([a], [away, away], { outboxAttempts: 1 });
  await a.store(named('1', '2'));
  for (const _ of [1, 2]) await skipWaits([a]).then(() => a.taskTick());
  expect((await a.json('/events')).channels[0]).toMatchObject({
    waiting: 2,
    parked: 0,
    lastError: expect.stringMatching(/cannot reach/),
  });
  const hook = await receiver();
  await sendTo([a], [hook.url]);
  const calls = clientOf(a).service(callsService);
  expect([await calls.discard({ target: 'webhook:1' }), await calls.discard({ target: 'webhook:2' })]).toEqual([0, 2]);
  await skipWaits([a]);
  await a.taskTick();
  expect(hook.heard()).toEqual(['index 1', 'index 2']);
});

test('a replay emits what was stored or deleted since a date, with ids of its own', async () => {
  const [old, recent, deleted] = named('old', 'recent', 'deleted');
  await a.store([old, recent, deleted]);
  await a.ingest([new Sample({ sizes: [9, 9] }).part(1)]);
  await a.db
    .collection('files')
    .updateMany({ _id: { $in: [old.id, deleted.id] } }, { $set: { at: new Date('2020-01-01') } });
  await a.delete(deleted.id);
  await expect(runTask(a, 'reindex')).rejects.toThrow('the node has no --webhook and no --kafka');
  const [hook, other] = [await receiver(), await receiver()];
  await sendTo([a], [hook.url, other.url]);
  const task = await runTask(a, 'reindex', { since: '2021-01-01', index: 'theirs', target: 'webhook:1' });
  await a.taskTick();
  expect([task.outcomes, hook.heard(), other.heard()]).toEqual([
    { reindex: 1, unindex: 1 },
    ['reindex recent', 'unindex deleted'],
    [],
  ]);
  expect(hook.events.map(({ meta }) => meta.index)).toEqual(['theirs', 'theirs']);
  await runTask(a, 'reindex');
  await a.taskTick();
  expect(new Set(hook.events.map(({ meta }) => meta.id)).size).toBe(5);
});

test.each([
  [['node', '--webhook', 'http://127.0.0.1:1'], /a webhook needs DROPMESH_WEBHOOK_SECRET/],
  [['node', '--webhook', 'ftp://user:hunter2@127.0.0.1'], /--webhook must be an http or https URL/],
  [['node', '--webhook-secret', 'hunter2'], /--webhook-secret must be at least 16 random bytes in Base64/],
  [['node', '--kafka', '127.0.0.1'], /must read host:9092/],
  [['node', '--kafka', '127.0.0.1:1', '--kafka-password', 'hunter2'], /go together/],
  [['node', '--topic-prefix', 'a/b'], /--topic-prefix "a\/b" must be/],
  [['indexer', '--kafka', '127.0.0.1:1'], /--index-url is required/],
  [['indexer', '--index-url', 'http://127.0.0.1:1'], /events must come from --kafka, or/],
])('%j does not start', async ([command, ...flags], message) => {
  const own = command === 'node' ? ['--name', 'a', '--mongo', freshDatabase(inject('mongoUri'))] : ['--nodes', a.url];
  const { code, output } = await runDropmesh([command, ...own, ...flags]);
  expect([code, output]).toEqual([2, expect.stringMatching(message)]);
  expect(output).not.toContain('hunter2');
});
