import { describe, expect, test } from 'vitest';
import { limits } from '../../shared/base/limits.ts';
import { toLines } from '../../shared/protocol/runs.ts';
import { secretOf, secure, token } from '../access/support.ts';
import { textFile } from '../cli/support.ts';
import { receiver, skipWaits, taskTicks, webhookSecret } from '../shared/events/support.ts';
import { sha256 } from '../support/files.ts';
import { refusal, tickUntil, useNodes } from '../support/in-process.ts';
import { scrape } from '../support/metrics.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { runTask } from '../tasks/support.ts';
import { clientOf, makeRun, runsOn } from './support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
const tree = { 'x.txt': 'one', 'deep/y.txt': 'three', DONE: '' };
const withTrash = (more = {}) => Promise.all(nodes.map((node) => node.configure({ trashMs: 3_600_000, ...more })));
const onAll = (count) =>
  tickUntil(nodes, async () =>
    expect((await Promise.all(nodes.map((node) => node.files()))).flat()).toHaveLength(3 * count),
  );

test('every node shows a run alike at once, also one that has none of it', async () => {
  const { id, stored } = await makeRun(a, 'r1', tree, { folders: ['empty', 'deep'] });
  expect(await c.files()).toEqual([]);
  const [run] = await runsOn(a);
  expect(run).toMatchObject({ id, producer: 'p1', name: 'r1', files: 3, size: 8, state: 'complete', reason: null });
  expect(Date.now() - Date.parse(run.completedAt)).toBeLessThan(60_000);
  expect(await runsOn(c)).toEqual([run]);
  expect(await clientOf(c).run(id)).toEqual(run);
  expect(await clientOf(c).runFiles(id)).toMatchObject({
    files: ['DONE', 'deep/y.txt', 'x.txt'].map((path) => ({
      path,
      id: stored[path].id,
      file: { id: stored[path].id },
    })),
    folders: ['empty'],
    next: null,
  });
  expect(await clientOf(c).runChecksums(id)).toBe(
    `${sha256('')}  DONE\n${sha256('three')}  deep/y.txt\n${sha256('one')}  x.txt\n`,
  );
  expect(await scrape(a)).toMatchObject({ dropmesh_closed_runs_total: 1 });
});

test('its list is no file to anybody, and no producer can send one', async () => {
  const { id } = await makeRun(a, 'r1', tree);
  await onAll(3);
  const client = clientOf(b);
  expect((await client.list({ scope: 'mesh' })).files).toHaveLength(3);
  expect((await client.changes({ limit: 3 })).changes.map((change) => change.id)).not.toContain(id);
  expect((await client.changes()).changes).toHaveLength(3);
  expect((await client.runChanges()).changes).toMatchObject([{ id, producer: 'p1', name: 'r1' }]);
  expect((await client.usage()).total.stored).toEqual({ files: 3, bytes: 8 });
  expect((await client.search({ q: 'r1' })).files).toHaveLength(3);
  expect(await client.stats({ interval: '30d' })).toMatchObject([{ count: 3 }]);
  for (const request of [b.request(`/files/${id}`), b.request(`/files/${id}/content`), b.delete(id)])
    expect(await refusal(request)).toEqual([404, 'not_found']);
  const filename = 'r2/.dropmesh/run-list';
  await expect(client.put('x', { producer: 'p1', filename })).rejects.toThrow('kept for the list of a run');
  expect(await refusal(b.postBatch([textFile(filename).whole()]))).toEqual([400, 'bad_request']);
});

test('closing it again, on any node, gives the same run', async () => {
  const { id, request } = await makeRun(a, 'r1', tree);
  for (const node of nodes) expect(await clientOf(node).closeRun(request)).toMatchObject({ id, state: 'complete' });
  expect(await runsOn(b)).toHaveLength(1);
});

test('a second marker makes a version with the earlier files, but for the replaced and the deleted', async () => {
  const first = await makeRun(a, 'r1', { ...tree, gone: 'x', 'was-file': 'x' }, { folders: ['filled', 'stays'] });
  const before = await clientOf(a).runChecksums(first.id);
  await clientOf(a).delete(first.stored.gone.id);
  const second = await makeRun(c, 'r1', { 'x.txt': 'two', 'filled/z': 'z', 'was-file/now-folder': 'n', DONE: '' });
  const { files, folders } = await clientOf(b).runFiles(second.id);
  expect(files.map(({ path }) => path)).toEqual(['DONE', 'deep/y.txt', 'filled/z', 'was-file/now-folder', 'x.txt']);
  expect([files[1].id, files[4].sha256, folders]).toEqual([first.stored['deep/y.txt'].id, sha256('two'), ['stays']]);
  expect(await runsOn(b)).toMatchObject([
    { id: second.id, state: 'complete' },
    { id: first.id, state: 'incomplete' },
  ]);
  expect(await clientOf(b).runChecksums(first.id)).toBe(before);
  expect(await clientOf(a).closeRun(second.request)).toMatchObject({ id: second.id });
});

describe('invariant 8: a run is not complete', () => {
  test('once a file is deleted, even on a node that has not heard, and is again after a restore', async () => {
    await withTrash();
    const { id, stored } = await makeRun(a, 'r1', tree);
    await onAll(3);
    expect(await runsOn(c)).toMatchObject([{ state: 'complete' }]);
    c.down = true;
    await clientOf(a).delete(stored['x.txt'].id);
    c.down = false;
    expect(await runsOn(c)).toMatchObject([{ state: 'incomplete', deleted: 1, reason: '1 file deleted: x.txt' }]);
    const restored = await clientOf(b).restore(stored['x.txt'].id);
    expect(await runsOn(c)).toMatchObject([{ id, state: 'complete', deleted: 0 }]);
    expect((await clientOf(c).runFiles(id)).files[2]).toMatchObject({
      id: stored['x.txt'].id,
      file: { id: restored.id },
    });
  });

  test('while a file has too few copies, other bytes than listed, or is unknown', async () => {
    const file = await clientOf(a).put('one', { producer: 'p1', filename: 'r1/x', copies: 1 });
    const entry = { path: 'x', timestamp: file.timestamp, size: 3, sha256: file.sha256 };
    const close = (name, files) => clientOf(a).closeRun({ producer: 'p1', name, files });
    const { id } = await close('r1', [entry]);
    expect(await runsOn(b)).toMatchObject([{ state: 'incomplete', missing: 1, reason: '1 file short of copies: x' }]);
    await onAll(1);
    expect(await runsOn(b)).toMatchObject([{ id, state: 'complete' }]);
    expect(await close('r1', [{ ...entry, sha256: sha256('two') }])).toMatchObject({ state: 'incomplete' });
    expect(await close('r2', [entry])).toMatchObject({ state: 'incomplete', missing: 1 });
  });

  test('while its list is on one store', async () => {
    const { request } = await makeRun(a, 'r1', tree);
    for (const node of nodes) await node.db.collection('files').deleteMany({ run: true });
    for (const node of [b, c]) node.gate = (path) => Object.assign(node, { down: path === '/sync-receive' });
    await expect(clientOf(a).closeRun(request)).rejects.toMatchObject({ code: 'short_of_copies' });
    expect(await runsOn(a)).toMatchObject([{ state: 'incomplete', completedAt: null }]);
    for (const node of [b, c]) Object.assign(node, { gate: undefined, down: false });
    await clientOf(a).closeRun(request);
    expect(await runsOn(a)).toMatchObject([{ state: 'complete' }]);
  });

  test('after a holder has lost its store, until the copies are made again', async () => {
    await makeRun(a, 'r1', tree);
    expect(await runsOn(a)).toMatchObject([{ state: 'complete' }]);
    await b.empty();
    expect(await runsOn(a)).toMatchObject([{ state: 'incomplete', missing: 3 }]);
    await tickUntil(nodes, async () => expect(await runsOn(a)).toMatchObject([{ state: 'complete' }]));
  });

  test('while the only holders of a file are silent, though one that is merely down changes nothing', async () => {
    await a.tick();
    await makeRun(a, 'r1', tree);
    b.down = true;
    expect(await clientOf(a).runs()).toMatchObject({ runs: [{ state: 'complete' }], silent: ['b'] });
    b.down = false;
    const file = await clientOf(b).put('x', { producer: 'p1', filename: 'r2/x', copies: 1 });
    const { id } = await clientOf(a).closeRun({
      producer: 'p1',
      name: 'r2',
      copies: 1,
      files: [{ ...file, path: 'x' }],
    });
    expect(await clientOf(a).run(id)).toMatchObject({ state: 'complete' });
    b.down = true;
    expect(await clientOf(a).run(id)).toMatchObject({ state: 'incomplete' });
  });
});

test('a damaged list is read from a peer, and a scrub repairs it', async () => {
  const { id } = await makeRun(a, 'r1', tree);
  await onAll(3);
  const sums = await clientOf(a).runChecksums(id);
  for (const node of [a, b]) await flipStoredBit(node.db, id);
  expect(await clientOf(a).runChecksums(id)).toBe(sums);
  expect((await runTask(b, 'scrub')).outcomes).toEqual({ intact: 3, repaired: 1 });
});

test('pages and filters, with a cursor that any node takes', async () => {
  for (const name of ['r1', 'r2', 'lab/r3', 'r4'])
    await makeRun(a, name, { DONE: '' }, { producer: name === 'r4' ? 'p2' : 'p1' });
  const first = await clientOf(a).runs({ limit: 3 });
  const rest = await clientOf(c).runs({ limit: 3, cursor: first.next });
  expect([first, rest].map(({ runs }) => runs.map(({ name }) => name))).toEqual([['r4', 'lab/r3', 'r2'], ['r1']]);
  expect(rest.next).toBeNull();
  const namesOf = async (query) => (await runsOn(b, query)).map(({ name }) => name);
  expect(await namesOf({ producer: 'p2' })).toEqual(['r4']);
  expect(await namesOf({ prefix: 'lab/' })).toEqual(['lab/r3']);
  expect(await namesOf({ name: 'r2/' })).toEqual(['r2']);
  expect(await namesOf({ since: new Date(Date.now() + 60_000) })).toEqual([]);
  expect(await namesOf({ state: 'incomplete' })).toEqual([]);
});

test('a list of many pages and fragments is read whole', async () => {
  const paths = Array.from({ length: 1200 }, (_, i) => `${'long/'.repeat(200)}${String(i).padStart(4, '0')}`);
  const files = paths.map((path) => ({ path, timestamp: 1, size: 1, sha256: sha256(path) }));
  const { id, missing } = await clientOf(a).closeRun({ producer: 'p1', name: 'r', files });
  const found = [];
  for (let cursor = ''; cursor !== null; ) {
    const page = await clientOf(c).runFiles(id, { cursor });
    found.push(...page.files.map(({ path }) => path));
    cursor = page.next;
  }
  expect([missing, found]).toEqual([1200, paths]);
});

const line = { path: 'x', timestamp: 1, size: 1, sha256: sha256('x') };
test.each([
  ['', 'a run needs a file'],
  [`${toLines([line])}{"path"`, 'line 2 is not valid JSON'],
  [toLines([{ ...line, path: '../x' }]), 'line 1.path must be a relative path'],
  [toLines([{ ...line, sha256: 'x' }]), 'line 1.sha256 must be 64'],
  [toLines([line, line]), 'line 2 repeats a path'],
  [toLines([line, { ...line, path: 'x/y' }]), 'x is both a file and a folder'],
  ['{"folder":"x"}'.repeat(limits.unmeteredBodyBytes), 'line 1 is too long'],
])('a bad list is refused: %#', async (body, message) => {
  expect((await (await a.post('/runs?producer=p1&name=r', body)).json()).error.message).toContain(message);
  expect(await runsOn(a)).toEqual([]);
});

test('a list as Windows saves it is taken', async () => {
  const body = `\ufeff${JSON.stringify(line)}\r\n\r\n{"folder":"e"}\r\n`;
  expect(await (await a.post('/runs?producer=p1&name=r', body)).json()).toMatchObject({ files: 1 });
});

test('a key has the runs whose whole folder is in its scope, and no others', async () => {
  await secure(nodes);
  const mine = await makeRun(a, 'mine/r1', tree, { token });
  const others = [
    await makeRun(a, 'theirs/r1', tree, { token }),
    await makeRun(a, 'mine/r2', tree, { token, producer: 'p2' }),
  ];
  const seenBy = async (name, scope) => {
    const client = clientOf(b, await secretOf(a, name, ['read', 'send'], scope));
    const lists = [(await client.runs()).runs, (await client.runChanges()).changes];
    return { client, ids: lists.map((runs) => runs.map(({ id }) => id)) };
  };
  const { client, ids } = await seenBy('lab', { producers: ['p1'], prefix: 'mine/' });
  expect(ids).toEqual([[mine.id], [mine.id]]);
  for (const { id, request } of others) {
    for (const method of ['run', 'runFiles', 'runChecksums'])
      await expect(client[method](id)).rejects.toMatchObject({ code: 'not_found' });
    await expect(client.closeRun(request)).rejects.toMatchObject({ code: 'forbidden' });
  }
  expect((await seenBy('part', { prefix: 'mine/r1/.d' })).ids).toEqual([[], []]);
});

async function age(ms) {
  const older = (field) => ({ $subtract: [`$${field}`, ms] });
  for (const { db } of nodes) {
    await db.collection('files').updateMany({}, [{ $set: { at: older('at') } }]);
    await db
      .collection('files')
      .updateMany({ retainFrom: { $exists: true } }, [{ $set: { retainFrom: older('retainFrom') } }]);
  }
}

test('--retain leaves a run whole that lies in an older one', async () => {
  await withTrash({ retainMs: 3_600_000 });
  await makeRun(a, 'outer/inner', { x: 'one', DONE: '' });
  await makeRun(a, 'outer', { DONE: '' });
  await age(3_000_000);
  const { id } = await makeRun(a, 'outer/inner', { y: 'two', DONE: '' });
  await age(1_000_000);
  await a.tick();
  expect(await clientOf(a).run(id)).toMatchObject({ state: 'complete', files: 3 });
  await age(3_000_000);
  await tickUntil([a], async () => expect(await a.files()).toEqual([]));
});

test('--retain takes a run whole, when its last part is due', async () => {
  await withTrash({ retainMs: 3_600_000 });
  const first = await makeRun(a, 'r1', tree);
  const loose = await clientOf(a).put('x', { producer: 'p1', filename: 'r1.txt' });
  await onAll(4);
  await age(3_000_000);
  const second = await makeRun(a, 'r1', { 'x.txt': 'two', DONE: '' });
  await onAll(6);
  await age(3_000_000);
  await onAll(5);
  expect(await a.info(loose.id)).toMatchObject({ state: 'deleted' });
  expect(await runsOn(b)).toMatchObject([{ state: 'complete' }, { state: 'complete' }]);
  const later = await clientOf(a).put('x', { producer: 'p1', filename: 'r1/not-in-the-run' });
  await age(1_000_000);
  await a.tick();
  expect(await a.files()).toMatchObject([{ id: later.id }]);
  expect(await runsOn(c)).toEqual([]);
  expect(await runsOn(c, { state: 'deleted' })).toMatchObject([{ id: second.id }, { id: first.id }]);
});

test.each([
  [undefined, ['index']],
  [
    ['file', 'run'],
    ['index', 'run'],
  ],
  [['run'], ['run']],
])('--events %j sends %j, once for the mesh', async (kinds, expected) => {
  const hook = await receiver();
  for (const node of nodes) await node.configure({ events: { kinds, webhooks: [hook.url], webhookSecret } });
  const { id } = await makeRun(a, 'r1', { DONE: '' });
  await onAll(1);
  for (let round = 0; round < 2; round++) {
    await taskTicks(nodes);
    await skipWaits(nodes);
  }
  expect(hook.events.map(({ meta }) => meta.message_type).sort()).toEqual(expected);
  expect(hook.events.filter(({ meta }) => meta.message_type === 'run')).toMatchObject(
    kinds ? [{ meta: { id: `${id}_run` }, value: { id, name: 'r1', state: 'complete' } }] : [],
  );
});

test("a run's event waits until it is complete", async () => {
  const hook = await receiver();
  for (const node of nodes) await node.configure({ events: { kinds: ['run'], webhooks: [hook.url], webhookSecret } });
  await clientOf(a).closeRun({ producer: 'p1', name: 'r', files: [line] });
  await taskTicks(nodes);
  expect(hook.events).toEqual([]);
  await clientOf(a).put('x', { producer: 'p1', filename: 'r/x', timestamp: 1 });
  await skipWaits([a]);
  await taskTicks(nodes);
  expect(hook.events).toMatchObject([{ value: { state: 'complete' } }]);
});
