import { beforeEach, expect, test } from 'vitest';
import { toMsgpack } from '../../../shared/protocol/msgpack.ts';
import { tickUntil, useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';
import { receiver, sendTo, skipWaits, taskTicks } from './support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
let hook: Awaited<ReturnType<typeof receiver>>;

beforeEach(async () => {
  hook = await receiver();
  await sendTo(nodes, [hook.url]);
});

const marksOn = (node) =>
  node.db
    .collection('files')
    .countDocuments({ $or: [{ indexAt: { $exists: true } }, { unindexAt: { $exists: true } }] });
const fiveMinutesOn = (some = nodes) => skipWaits(some).then(() => taskTicks(some));

test('the mesh emits once when a file is safe, and once when it is deleted', async () => {
  const [whole, pieced] = [new Sample({ filename: 'whole' }), new Sample({ filename: 'pieced', sizes: [9, 9] })];
  await b.store(whole, 3);
  await b.ingest([pieced.part(1)], 2);
  await taskTicks(nodes);
  const meta = { message_type: 'index', id: `${whole.id}_index`, index: null };
  expect(hook.events).toEqual([{ service: 'dropmesh', value: await b.info(whole.id), meta }]);
  expect(hook.requests[0].headers['webhook-id']).toBe(meta.id);

  await b.ingest([pieced.closing(2)], 2);
  await c.delete(whole.id);
  await taskTicks(nodes);
  const all = ['index pieced', 'index whole', 'unindex whole'];
  expect(hook.heard()).toEqual(all);
  // Neither a second receipt nor the other holders' pending events make another.
  await b.store(pieced, 2);
  await tickUntil(nodes, async () => expect(await c.files()).toHaveLength(1));
  await fiveMinutesOn();
  expect(hook.heard()).toEqual(all);
  expect(await Promise.all(nodes.map(marksOn))).toEqual([0, 0, 0]);
});

test('another holder emits after five minutes, with the same id, if the first node has died', async () => {
  const [kept, deleted] = [new Sample({ filename: 'kept' }), new Sample({ filename: 'deleted' })];
  await a.store([kept, deleted], 3);
  await a.delete(deleted.id);
  a.down = true;
  await tickUntil([b, c], async () => expect((await b.info(kept.id)).heldBy).toHaveLength(3));
  await taskTicks([b, c]);
  expect(hook.events).toEqual([]);
  const { indexAt, storedAt } = await b.db.collection('files').findOne({ _id: kept.id });
  expect(Math.round((indexAt - storedAt) / 60_000)).toBe(5);
  await fiveMinutesOn([b, c]);
  expect(hook.events.map(({ meta }) => meta.id).sort()).toEqual(
    [`${kept.id}_index`, `${deleted.id}_index`, `${deleted.id}_unindex`].sort(),
  );
});

test("an event that waits in one node's outbox is not repeated, and outlives that node's store", async () => {
  hook.answer = () => 503;
  await a.store(new Sample({ filename: 'f' }), 3);
  await a.taskTick();
  await fiveMinutesOn([b]);
  expect([await marksOn(b), (await b.status()).outbox]).toEqual([1, []]);
  hook.answer = () => 200;
  await a.empty();
  await fiveMinutesOn([b]);
  expect(hook.heard()).toEqual(['index f']);
});

test('a file that is short of copies, or an upload that is withdrawn, emits nothing', async () => {
  const [short, withdrawn] = [new Sample({ filename: 'short' }), new Sample({ sizes: [9, 9] })];
  await a.ingest([withdrawn.part(1)], 3);
  await a.post('/rpc/uploads/withdraw', toMsgpack(withdrawn.head));
  expect((await b.info(withdrawn.id)).state).toBe('deleted');
  await fiveMinutesOn([b, c]);
  b.down = c.down = true;
  expect((await a.ingest([short.whole()], 2))[0].error.code).toBe('short_of_copies');
  await fiveMinutesOn();
  expect(hook.events).toEqual([]);
  b.down = c.down = false;
  await tickUntil(nodes, async () => expect((await a.info(short.id)).heldBy).toHaveLength(3));
  await fiveMinutesOn();
  expect(hook.heard()).toEqual(['index short']);
});

test('a file without a manifest emits once, when it is hashed', async () => {
  const bare = new Sample({ bare: true });
  await a.post('/ingest', bare.json(1));
  await fiveMinutesOn();
  expect(hook.events).toEqual([]);
  await tickUntil(nodes, async () => expect((await c.info(bare.id)).sha256).toBe(bare.sha256));
  await fiveMinutesOn();
  expect(hook.events.map(({ value }) => value.sha256)).toEqual([bare.sha256]);
});

test('a file that expires on every node emits once, and a refill emits nothing', async () => {
  const file = new Sample({ filename: 'f' });
  await a.store(file, 3);
  await fiveMinutesOn();
  await c.empty();
  await tickUntil(nodes, async () => expect(await c.files()).toHaveLength(1));
  await fiveMinutesOn();
  await sendTo(nodes, [hook.url], { retainMs: 0 });
  await Promise.all(nodes.map((node) => node.tick()));
  await fiveMinutesOn();
  expect(hook.heard()).toEqual(['index f', 'unindex f']);
});

test('a node without destinations marks nothing, and does not pass for one that has emitted', async () => {
  await a.configure();
  await a.store(new Sample({ filename: 'f' }), 3);
  expect(await marksOn(a)).toBe(0);
  await fiveMinutesOn();
  expect(hook.heard()).toEqual(['index f']);
  expect(await a.json('/events')).toEqual({ channels: [], setAside: null });
});
