import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { MiB } from '../../shared/base/limits.ts';
import { run, textFile, treeOf, workFolder } from '../cli/support.ts';
import { sha256 } from '../support/files.ts';
import { tickUntil, useNodes } from '../support/in-process.ts';
import { scrape } from '../support/metrics.ts';
import { fatal, until } from '../support/wait.ts';
import { runTask } from '../tasks/support.ts';
import { checkSums, clientOf, makeRun, runsOn } from './support.ts';

const [a, b] = useNodes('a', 'b');
let out: string;
const configure = (more = {}) => a.configure({ tasks: { folders: { out } }, ...more });
beforeEach(() => {
  out = workFolder();
  return configure();
});

function ticksUntil(check) {
  return until('task ticks have done their work', async () => {
    await a.taskTick().catch(fatal);
    await check();
    return true;
  });
}
const follow = (params = {}) => clientOf(a).startTask({ type: 'export', params: { follow: 'true', ...params } });
const findings = async () =>
  (await a.status()).findings.filter(({ kind }) => kind === 'task').map(({ message }) => message);

test('a mirror goes on across a restart, keeps the newest version, and removes nothing', async () => {
  const old = textFile('old');
  await a.store(old);
  const { id } = await follow();
  await ticksUntil(() => expect(treeOf(out)).toEqual({ 'p1/old': 'old' }));
  await clientOf(a).delete(old.id);
  await configure();
  await a.store([3, 1, 2].map((timestamp) => textFile('x', `v${timestamp}`, { timestamp })));
  await ticksUntil(async () => expect((await clientOf(a).task(id)).succeeded).toBe(4));
  expect(treeOf(out)).toEqual({ 'p1/old': 'old', 'p1/x': 'v3' });
  expect(await a.taskTick()).toMatchObject({ handled: 0, more: false });
  expect(await clientOf(a).task(id)).toMatchObject({
    state: 'running',
    failed: 0,
    outcomes: { written: 2, superseded: 2 },
  });
});

test('a mirror waits for its folder, and both that and a failed file are findings', async () => {
  await follow();
  await a.taskTick();
  renameSync(out, `${out}.away`);
  await a.store(textFile('x'));
  await ticksUntil(async () =>
    expect(await findings()).toEqual([expect.stringMatching(/waits: the folder out .* is away/)]),
  );
  renameSync(`${out}.away`, out);
  await ticksUntil(() => expect(treeOf(out)).toEqual({ 'p1/x': 'x' }));
  expect(await findings()).toEqual([]);
  writeFileSync(join(out, 'p1/y'), 'mine');
  await a.store([textFile('y'), textFile('z')]);
  await ticksUntil(async () => expect(await findings()).toEqual([expect.stringContaining('has 1 failed item')]));
  expect(treeOf(out)).toEqual({ 'p1/x': 'x', 'p1/y': 'mine', 'p1/z': 'z' });
});

test('runs=true delivers whole runs alone, and each shows where it went', async () => {
  const { id } = await makeRun(a, 'r1', { x: 'one', 'deep/y': 'two', DONE: '' }, { folders: ['empty'] });
  const half = await makeRun(a, 'half', { x: 'x', DONE: '' });
  await clientOf(a).delete(half.stored.x.id);
  await a.store(textFile('loose'));
  const task = await runTask(a, 'export', { runs: true, path: 'in' });
  expect([task.outcomes, Object.values(task.errors)]).toEqual([
    { delivered: 1 },
    ['the run is incomplete: 1 file deleted: x'],
  ]);
  const folder = join(out, 'in/p1/r1');
  expect(treeOf(out)).toEqual({
    'in/p1/r1/x': 'one',
    'in/p1/r1/deep/y': 'two',
    'in/p1/r1/DONE': '',
    'in/p1/r1/SHA256SUMS': await clientOf(a).runChecksums(id),
  });
  expect(readdirSync(join(folder, 'empty'))).toEqual([]);
  const { deliveredTo } = await clientOf(b).run(id);
  expect(deliveredTo).toMatchObject([{ target: 'out', path: 'in/p1/r1', node: 'a' }]);
  expect((await run(b, ['runs', 'r1'])).out).toContain('delivered to out as in/p1/r1 by node a');

  const { ctimeMs } = statSync(join(folder, 'DONE'));
  expect((await runTask(a, 'export', { runs: true, path: 'in' })).outcomes).toEqual({ unchanged: 1 });
  expect([statSync(join(folder, 'DONE')).ctimeMs, (await clientOf(b).run(id)).deliveredTo]).toEqual([
    ctimeMs,
    deliveredTo,
  ]);
  expect(await scrape(a)).toMatchObject({ dropmesh_delivered_runs_total: 1 });
});

test('after every step of a new version, a marker is there only if sha256sum -c passes', async () => {
  await configure({ tickMs: 0 });
  await makeRun(a, 'r', { x: 'one', DONE: '' });
  await follow({ runs: 'true' });
  const folder = join(out, 'p1/r');
  const seen = new Set();
  const delivered = (id) =>
    ticksUntil(async () => {
      const marked = existsSync(join(folder, 'DONE'));
      if (marked) await Promise.resolve(folder).then(checkSums).catch(fatal);
      seen.add(marked);
      expect((await clientOf(a).run(id)).deliveredTo).toHaveLength(1);
    });
  await delivered((await runsOn(a))[0].id);
  seen.clear();
  const many = Object.fromEntries(Array.from({ length: 140 }, (_, i) => [`n/${i}`, `${i}`]));
  await delivered((await makeRun(a, 'r', { ...many, x: 'two', large: randomBytes(17 * MiB), DONE: '' })).id);
  expect([seen.has(false), Object.keys(treeOf(folder)).length]).toEqual([true, 144]);
});

test('a run that lacks a file holds up no other, and follows when it is whole', async () => {
  const files = [{ path: 'SHA256SUMS', timestamp: 1, size: 3, sha256: sha256('own') }];
  await clientOf(a).closeRun({ producer: 'p1', name: 'late', files });
  await makeRun(a, 'whole', { DONE: '' });
  await follow({ runs: true });
  await ticksUntil(() => expect(Object.keys(treeOf(out))).toEqual(['p1/whole/DONE', 'p1/whole/SHA256SUMS']));
  expect(await a.taskTick()).toMatchObject({ more: false });
  await clientOf(a).put('own', { producer: 'p1', filename: 'late/SHA256SUMS', timestamp: 1 });
  await ticksUntil(() =>
    expect(treeOf(join(out, 'p1/late'))).toEqual({
      SHA256SUMS: 'own',
      'SHA256SUMS.dropmesh': `${sha256('own')}  SHA256SUMS\n`,
    }),
  );
});

test("somebody's own file in the way keeps the marker back", async () => {
  await makeRun(a, 'r', { x: 'one', DONE: '' });
  await runTask(a, 'export', { runs: true });
  writeFileSync(join(out, 'p1/r/y'), 'mine');
  const { id } = await makeRun(a, 'r', { y: 'two', z: 'three', DONE: '' });
  const task = await runTask(a, 'export', { runs: true });
  expect([task.outcomes, Object.values(task.errors)]).toEqual([
    { superseded: 1 },
    [expect.stringContaining('p1/r/y exists')],
  ]);
  expect([existsSync(join(out, 'p1/r/DONE')), treeOf(out)['p1/r/y'], (await clientOf(a).run(id)).deliveredTo]).toEqual([
    false,
    'mine',
    [],
  ]);
});

test.each([
  [{ follow: 'yes please' }, 'follow must be true or false'],
  [{ follow: true, until: '2026-01-01' }, 'until cannot be given with follow'],
  [{ runs: true, versions: 'all' }, 'versions must be newest with runs'],
])('%j is refused', (params, message) =>
  expect(clientOf(a).startTask({ type: 'export', params })).rejects.toThrow(message),
);

test('a run that waits does not hold the place in the log', async () => {
  const files = [{ path: 'x', timestamp: 1, size: 3, sha256: sha256('own') }];
  await clientOf(a).closeRun({ producer: 'p1', name: 'late', files });
  await follow({ runs: true });
  await makeRun(a, 'first', { DONE: '' });
  await ticksUntil(() => expect(treeOf(out)).toHaveProperty(['p1/first/DONE']));
  await makeRun(a, 'second', { DONE: '' });
  await ticksUntil(() => expect(treeOf(out)).toHaveProperty(['p1/second/DONE']));
  // A reader that went back to the run would no longer find it.
  await a.db.collection('changes').updateOne({ _id: 1 }, { $set: { entries: [] } });
  await clientOf(a).put('own', { producer: 'p1', filename: 'late/x', timestamp: 1 });
  await ticksUntil(() => expect(treeOf(out)).toHaveProperty(['p1/late/SHA256SUMS']));
});

test.each([
  ['deleted', ['--run', 'r', '--yes'], ['--run', 'r']],
  ['incomplete', ['r/x'], ['r/x']],
])('a run that was %s at its turn is delivered once it is restored', async (outcome, rm, restore) => {
  await configure({ trashMs: 3_600_000 });
  await makeRun(a, 'r', { x: 'one', DONE: '' });
  await run(a, ['rm', ...rm]);
  const { id } = await follow({ runs: true });
  await ticksUntil(async () => expect((await clientOf(a).task(id)).outcomes).toEqual({ [outcome]: 1 }));
  expect(await run(a, ['restore', ...restore])).toMatchObject({ code: 0 });
  await ticksUntil(() => expect(treeOf(out)).toHaveProperty(['p1/r/DONE']));
  checkSums(join(out, 'p1/r'));
});

test('so is one whose restored file gets its copies only after the export has looked again', async () => {
  await configure({ trashMs: 3_600_000 });
  const { stored } = await makeRun(a, 'r', { x: 'one', DONE: '' });
  await clientOf(a).delete(stored.x.id);
  b.down = true;
  await expect(clientOf(a).restore(stored.x.id)).rejects.toMatchObject({ code: 'short_of_copies' });
  b.down = false;
  const { id } = await follow({ runs: true });
  await ticksUntil(async () => expect((await clientOf(a).task(id)).outcomes).toEqual({ incomplete: 1 }));
  await tickUntil([a, b], async () => expect(await runsOn(a)).toMatchObject([{ state: 'complete' }]));
  await ticksUntil(() => expect(treeOf(out)).toHaveProperty(['p1/r/DONE']));
  checkSums(join(out, 'p1/r'));
  const { changes } = await clientOf(a).changes({});
  expect(changes.filter(({ id }) => id === stored.x.id).map(({ type }) => type)).toEqual(['complete', 'deleted']);
});

test('so is one that is restored while another run holds the place in the log', async () => {
  await configure({ trashMs: 3_600_000 });
  await makeRun(a, 'first', { DONE: '' });
  const { id } = await follow({ runs: true });
  await ticksUntil(() => expect(treeOf(out)).toHaveProperty(['p1/first/DONE']));
  renameSync(out, `${out}.away`);
  const { stored } = await makeRun(a, 'r', { x: 'one', DONE: '' });
  await clientOf(a).delete(stored.x.id);
  await makeRun(a, 'held', { DONE: '' });
  await ticksUntil(async () => expect((await clientOf(a).task(id)).outcomes).toHaveProperty('incomplete', 1));
  await clientOf(a).restore(stored.x.id);
  renameSync(`${out}.away`, out);
  await ticksUntil(async () => expect((await clientOf(a).task(id)).outcomes).toEqual({ incomplete: 1, delivered: 3 }));
  checkSums(join(out, 'p1/r'));
});

test('a version that is partly written over counts as neither delivered nor marked', async () => {
  const first = await makeRun(a, 'r', { x: 'one', DONE: '' });
  await runTask(a, 'export', { runs: true });
  writeFileSync(join(out, 'p1/r/y'), 'mine');
  await clientOf(a).delete(first.stored.DONE.id);
  await makeRun(a, 'r', { x: 'two', y: 'two' });
  expect(await runTask(a, 'export', { runs: true })).toMatchObject({ failed: 1 });
  expect(treeOf(join(out, 'p1/r'))).toEqual({ SHA256SUMS: expect.any(String), x: 'two', y: 'mine' });
  expect((await clientOf(a).run(first.id)).deliveredTo).toEqual([]);
});

test("a new version's own SHA256SUMS takes the place of ours", async () => {
  await makeRun(a, 'r', { x: 'one', DONE: '' });
  await runTask(a, 'export', { runs: true });
  await makeRun(a, 'r', { SHA256SUMS: 'own', DONE: '' });
  expect((await runTask(a, 'export', { runs: true })).outcomes).toEqual({ delivered: 1, superseded: 1 });
  expect(treeOf(join(out, 'p1/r'))).toMatchObject({ SHA256SUMS: 'own', DONE: '' });
  checkSums(join(out, 'p1/r'), treeOf(out)['p1/r/SHA256SUMS.dropmesh']);
});
