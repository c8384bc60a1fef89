import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { limits, MiB } from '../../shared/base/limits.ts';
import { run, runJson, textFile, treeOf, workFolder } from '../cli/support.ts';
import { makeRun } from '../runs/support.ts';
import { receiver, sendTo, taskTicks } from '../shared/events/support.ts';
import { refusal, tickUntil, useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { Sample } from '../support/sample.ts';
import { until } from '../support/wait.ts';
import { runTask } from '../tasks/support.ts';
import { age, clientOf, ticks, week, withTrash } from './support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
beforeEach(() => withTrash(nodes));

async function deleted(file, copies = 3) {
  await a.store(file, copies);
  await a.delete(file.id);
  return file;
}
const restore = (node, { id }) => clientOf(node).restore(id);
const idsOn = async (node) => (await node.files()).map(({ id }) => id);

test.each([
  ['a small file', { sizes: [100] }],
  ['an empty file', { sizes: [0] }],
  ['a file of several batches', { sizes: [3 * MiB, 3 * MiB, 5] }],
  ['a compressed file', { pieces: [Buffer.alloc(MiB), Buffer.alloc(MiB)] }],
  ['a file without a manifest', { sizes: [512, 512, 7], bare: true }],
])('%s comes back under a new id, and is otherwise the same', async (_name, options) => {
  const file = new Sample(options);
  await a.store(file, 3);
  await ticks(nodes, 1);
  const { producer, filename, timestamp, uniqueFileName, mtime, size, sha256 } = await a.info(file.id);
  await a.delete(file.id);
  const { id, heldBy } = await restore(b, file);
  expect([id === file.id, file.head.bare || heldBy.length >= 2]).toEqual([false, true]);
  await ticks(nodes);
  for (const node of nodes) {
    const same = { producer, filename, timestamp, uniqueFileName, mtime, size, sha256 };
    expect(await node.files()).toMatchObject([{ id, restoredFrom: file.id, ...same }]);
    expect((await node.contentAlone(id)).equals(file.bytes)).toBe(true);
    expect(await node.info(file.id)).toMatchObject({ state: 'deleted', restoredAs: id, restorableUntil: null });
    expect((await node.status()).trash.files).toBe(0);
  }
});

test('restoring twice, or on all nodes at once, gives one file', async () => {
  const files = Sample.many(20, { sizes: [30_000, 9] });
  await a.store(files, 3);
  await Promise.all(files.map(({ id }) => b.delete(id)));
  const all = (node) => Promise.all(files.map(async (file) => (await restore(node, file)).id));
  const [first, ...others] = await Promise.all([...nodes, a].map(all));
  await ticks(nodes);
  for (const ids of [...others, await all(c)]) expect(ids).toEqual(first);
  for (const node of nodes) expect((await idsOn(node)).sort()).toEqual(first.sort());
});

test('two nodes that cannot hear each other make the same file', async () => {
  const file = await deleted(new Sample());
  for (const alone of [a, b]) {
    for (const node of nodes) node.down = node !== alone;
    await expect(restore(alone, file)).rejects.toMatchObject({ code: 'short_of_copies' });
    expect(await alone.info(file.id)).toMatchObject({ restoredAs: null });
  }
  for (const node of nodes) node.down = false;
  await ticks(nodes);
  const { id } = await restore(c, file);
  for (const node of nodes) expect(await idsOn(node)).toEqual([id]);
});

test.for([[9], [1_000_000, 9]])(
  'the mark goes with the bytes, so a node that hears nothing else makes no second file',
  async (sizes) => {
    const file = await deleted(new Sample({ sizes }));
    for (const node of [b, c]) node.gate = (path) => Object.assign(node, { down: path === '/rpc/mesh/exchange' });
    const { id } = await restore(a, file);
    for (const node of nodes) Object.assign(node, { gate: undefined, down: node === a });
    expect([...(await b.files()), ...(await c.files())]).toMatchObject([{ id, restoredFrom: file.id }]);
    for (const node of [b, c]) expect(await restore(node, file)).toMatchObject({ id, restoredFrom: file.id });
    a.down = false;
    await ticks(nodes);
    for (const node of nodes) expect(await idsOn(node)).toEqual([id]);
  },
);

test('a copy without the mark, as the first release passes it on, is taken for the restore', async () => {
  const file = await deleted(new Sample());
  const { id } = await restore(a, file);
  await ticks(nodes);
  const unmark = { $unset: { restored: 1, restoredAs: 1 } };
  for (const node of nodes) await node.db.collection('files').updateMany({}, unmark);
  expect(await restore(b, file)).toMatchObject({ id, restoredFrom: file.id });
  for (const node of nodes) expect(await node.files()).toMatchObject([{ id, restoredFrom: file.id }]);
});

test('so is half a copy, when the only store with the mark is lost: the trash keeps the file for a repeat', async () => {
  const file = await deleted(new Sample({ sizes: [9, 9] }));
  const half = new Sample({ ...file.head, timestamp: file.head.timestamp + 1, pieces: file.pieces });
  await a.ingest([half.closing(1)], 3);
  await c.reset();
  await ticks(nodes);
  for (const node of nodes) expect(await node.info(half.id)).toMatchObject({ state: 'receiving', restoredFrom: null });

  expect(await restore(c, file)).toMatchObject({ id: half.id, restoredFrom: file.id });
  await tickUntil(nodes, async () => {
    for (const node of nodes) expect(await node.files()).toMatchObject([{ id: half.id, restoredFrom: file.id }]);
  });
  for (const node of nodes) expect(await node.content(half.id)).toEqual(file.bytes);
});

test('a producer cannot call its file a restore', async () => {
  const [file, other] = [await deleted(new Sample()), new Sample()];
  await a.ingest([{ ...other.whole(), restored: { from: file.id, timestamp: 1 } }]);
  await ticks(nodes);
  expect(await a.files()).toMatchObject([{ id: other.id, restoredFrom: null }]);
  expect((await restore(a, file)).id).not.toBe(other.id);
});

/** The restore fails for lack of copies, and leaves the new file's first fragments on node a. */
async function failToRestore(file) {
  for (const node of [b, c]) node.down = true;
  await expect(restore(a, file)).rejects.toMatchObject({ code: 'short_of_copies' });
  for (const node of [b, c]) node.down = false;
}
const purge = (node, { id }) => clientOf(node).delete(id, { purge: true });

test('a file without a manifest is not called restored, and stays in the trash, until a majority has all of it', async () => {
  const file = await deleted(new Sample({ sizes: [512, 512, 7], bare: true }));
  await failToRestore(file);
  await expect(restore(a, file)).rejects.toMatchObject({ code: 'short_of_copies' });
  for (const node of nodes) expect(await node.info(file.id)).toMatchObject({ restoredAs: null });
  const { id } = await until('ticks have brought the rest', () => ticks(nodes, 1).then(() => restore(a, file)));
  expect(await b.contentAlone(id)).toEqual(file.bytes);
});

test('ticks finish a restore whose request has failed, and its run is then complete again', async () => {
  const { id: runId, stored } = await makeRun(a, 'run', { data: 'bytes', DONE: '' }, { copies: 3 });
  await a.delete(stored.data.id);
  await failToRestore(stored.data);
  await tickUntil(nodes, async () => {
    for (const node of nodes) expect((await clientOf(node).run(runId)).state).toBe('complete');
  });
  expect((await c.info(stored.data.id)).restoredAs).toBe((await c.files({ filename: 'run/data' }))[0].id);
});

test('they finish it also when no node has news of the file left for another', async () => {
  const file = await deleted(new Sample());
  await failToRestore(file);
  // As when another request has exchanged the record, which is news no more.
  await until('every node has the new file', async () => {
    for (const node of nodes) {
      await node.db.collection('files').updateMany({ state: 'complete' }, { $set: { pending: [] } });
      await node.tick();
    }
    return (await Promise.all(nodes.map((node) => node.files()))).every((files) => files.length === 1);
  });
  await tickUntil(nodes, async () => {
    for (const node of nodes) expect((await node.info(file.id)).restoredAs).not.toBeNull();
    for (const { db } of nodes) expect(await db.collection('files').findOne({ unfinishedRestore: true })).toBeNull();
  });
});

test.for([
  ['whole', { sizes: [9] }],
  ['in part', { sizes: [3 * MiB, 3 * MiB, 3 * MiB] }],
  ['without a manifest', { sizes: [9], bare: true }],
])(
  "another file that silent nodes have under the restore's id, copied %s, does not empty the trash",
  async ([, options]) => {
    const file = await deleted(new Sample(options));
    const other = new Sample({ ...options, ...file.head, timestamp: file.head.timestamp + 1 });
    a.down = true;
    await b.store(other, 2);
    a.down = false;
    await failToRestore(file);
    if (options.bare) await expect(restore(a, file)).rejects.toMatchObject({ code: 'short_of_copies' });
    await ticks(nodes, 3);
    for (const node of [b, c]) expect(await node.info(other.id)).toMatchObject({ restoredFrom: null });
    const { id } = await until('it is restored', () => ticks(nodes, 1).then(() => restore(b, file)));
    expect([(await c.content(id)).equals(file.bytes), (await c.content(other.id)).equals(other.bytes)]).toEqual([
      true,
      true,
    ]);
  },
);

test('a restore that ticks have finished has its audit row, and is found after the trash has gone', async () => {
  const file = await deleted(new Sample());
  await failToRestore(file);
  const [id] = await idsOn(a);
  expect((await clientOf(b).audit({ action: 'restore' })).rows).toMatchObject([{ id: file.id, detail: `as ${id}` }]);
  await expect(purge(b, file)).rejects.toThrow(`restored as ${id}: purge that one`);
  for (const node of nodes) await age(node, week);
  await ticks(nodes);
  expect(await restore(c, file)).toMatchObject({ id });
  expect(await a.info(file.id)).toMatchObject({ restoredAs: id });
});

test('a purge by the old id is refused while the file is back, and takes it too once it is deleted again', async () => {
  const file = await deleted(new Sample());
  const back = await restore(a, file);
  await expect(purge(b, file)).rejects.toMatchObject({ code: 'conflict', message: expect.stringContaining(back.id) });
  await a.delete(back.id);
  expect(await purge(b, file)).toEqual({ confirmed: true });
  await ticks(nodes);
  for (const one of [file, back]) await expect(restore(c, one)).rejects.toMatchObject({ code: 'purged' });
  for (const node of nodes) expect(await node.db.collection('fragments').countDocuments()).toBe(0);
});

test('a purge takes what a restore that broke off has copied', async () => {
  const file = await deleted(new Sample({ sizes: [3 * MiB, 3 * MiB, 3 * MiB] }));
  await failToRestore(file);
  expect(await a.files({ state: 'receiving' })).toHaveLength(1);
  await purge(b, file);
  await ticks(nodes);
  for (const node of nodes) expect(await node.db.collection('fragments').countDocuments()).toBe(0);
});

test('after the trash, it names a node that has kept the file for its --no-delete', async () => {
  await withTrash([c], { noDelete: true });
  const file = await deleted(new Sample());
  for (const node of [a, b]) await age(node, week);
  await ticks(nodes);
  await expect(restore(a, file)).rejects.toThrow('on node c, which runs with --no-delete and still serves it');
});

test('a version keeps its place, even between neighbours a millisecond away', async () => {
  const versions = [1000, 1001, 1002].map((timestamp) => textFile('f', `v${timestamp}`, { timestamp }));
  await a.store(versions, 3);
  await a.delete(versions[0].id);
  await a.delete(versions[1].id);
  expect((await run(b, ['restore', 'f'])).code).toBe(0);
  await ticks(nodes);
  expect((await c.files()).map(({ timestamp }) => Date.parse(timestamp)).sort()).toEqual([1000, 1001, 1002]);
  const [got, exported] = [workFolder(), workFolder()];
  await run(c, ['get', 'f', '--out', join(got, 'f')]);
  expect(readFileSync(join(got, 'f'), 'utf8')).toBe('v1002');
  await withTrash([c], { tasks: { folders: { out: exported } } });
  await runTask(c, 'export');
  await runTask(c, 'export', { versions: 'all', path: 'all' });
  expect(treeOf(exported)).toMatchObject({ 'p1/f': 'v1002', 'all/p1/f-1000': 'v1000', 'all/p1/f-1001': 'v1001' });
});

test('a file that is deleted again comes back again, by either id or its name', async () => {
  const file = await deleted(textFile('f'));
  const second = await restore(a, file);
  await ticks(nodes);
  await a.delete(second.id);
  const { json, code } = await runJson(b, ['restore', 'f']);
  expect([code, json]).toMatchObject([
    0,
    [{ result: 'restored', restoredFrom: second.id, timestamp: second.timestamp }],
  ]);
  expect((await restore(c, file)).id).toBe(json[0].id);
  expect(await idsOn(b)).toEqual([json[0].id]);
});

test('one node with the bytes is enough, whichever is asked', async () => {
  const file = await deleted(new Sample({ sizes: [100, 100] }));
  await age(a, week);
  await a.tick();
  await flipStoredBit(b.db, file.id, 2);
  c.down = true;
  await expect(restore(a, file)).rejects.toThrow('the copy in the trash of node b is damaged');
  c.down = false;
  const { id } = await restore(a, file);
  await ticks(nodes);
  for (const node of nodes) expect(await node.contentAlone(id)).toEqual(file.bytes);
});

test('it is not called purged while a node that may have it is silent', async () => {
  const file = await deleted(new Sample());
  for (const node of [a, b]) await age(node, week);
  await ticks([a, b]);
  c.down = true;
  await expect(restore(a, file)).rejects.toMatchObject({
    code: 'behind',
    message: expect.stringContaining('c did not'),
  });
});

test('a long restore goes on from request to request, and keeps its source in the trash meanwhile', async () => {
  const { stepsMs } = limits;
  limits.stepsMs = 0;
  onTestFinished(() => {
    limits.stepsMs = stepsMs;
  });
  const file = await deleted(new Sample({ sizes: [3 * MiB, 3 * MiB, 3 * MiB] }));
  for (const node of nodes) await age(node, week);
  expect((await a.post(`/files/${file.id}/restore`)).status).toBe(202);
  await ticks(nodes);
  const { id } = await restore(b, file);
  expect((await b.content(id)).equals(file.bytes)).toBe(true);
});

test('events and changes have a deletion and then a new file', async () => {
  const hook = await receiver();
  await sendTo(nodes, [hook.url], { trashMs: week });
  const file = new Sample();
  await a.store(file, 3);
  await taskTicks(nodes);
  await a.delete(file.id);
  await taskTicks(nodes);
  const { id } = await restore(b, file);
  await taskTicks(nodes);
  const { changes } = await b.json('/changes');
  expect(changes.map((change) => `${change.type} ${change.id}`)).toEqual([
    `complete ${file.id}`,
    `deleted ${file.id}`,
    `complete ${id}`,
  ]);
  expect(hook.events.map(({ meta }) => meta.id)).toEqual([`${file.id}_index`, `${file.id}_unindex`, `${id}_index`]);
  expect(hook.events[2].value).toMatchObject({ restoredFrom: file.id });
});

test('--prefix takes what was deleted since a date, and names what is gone', async () => {
  const [early, purged, late, other] = ['d/early', 'd/purged', 'd/late', 'e'].map((name) => textFile(name));
  const unfinished = new Sample({ filename: 'd/unfinished', sizes: [1, 1] });
  await a.store([early, purged, late, other], 3);
  await a.ingest([unfinished.part(1)]);
  await a.delete(early.id);
  await clientOf(a).delete(purged.id, { purge: true });
  await ticks(nodes, 1);
  const since = Date.now();
  for (const { id } of [late, other, unfinished]) await a.delete(id);
  expect((await run(a, ['restore', '--prefix', 'd/', '--dry-run'])).out).toMatch(/would restore \w+ d\/early/);
  expect(await runJson(b, ['restore', '--prefix', 'd/', '--since', since])).toMatchObject({
    code: 0,
    json: [{ filename: 'd/late' }],
  });
  expect(await run(b, ['restore', '--prefix', 'd/'])).toMatchObject({
    code: 1,
    err: expect.stringMatching(/d\/purged: .*was purged/),
  });
  expect((await b.files()).map(({ filename }) => filename).sort()).toEqual(['d/early', 'd/late']);
  expect(await run(b, ['restore', 'never'])).toMatchObject({
    code: 3,
    err: expect.stringContaining('that was deleted'),
  });
  expect(await refusal(b.post(`/files/${(await idsOn(b))[0]}/restore`))).toEqual([409, 'conflict']);
});
