import {
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { limits } from '../../shared/base/limits.ts';
import { textFile, treeOf, workFolder } from '../cli/support.ts';
import { clientOf } from '../functions/services/support.ts';
import { useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { Sample } from '../support/sample.ts';
import { until } from '../support/wait.ts';
import { finish, runTask } from './support.ts';

const [a, b] = useNodes('a', 'b');
let root: string;
let out: string;

beforeEach(() => {
  root = workFolder();
  out = join(root, 'out');
  return a.configure({ tasks: { folders: { out } } });
});

test('it writes the newest versions, and a second run only what is new', async () => {
  await a.store([
    textFile('a/x.txt', 'old', { timestamp: 1 }),
    textFile('a/x.txt', 'new', { timestamp: 2 }),
    textFile('/rooted', '', { producer: 'p2' }),
  ]);
  expect((await runTask(a, 'export')).outcomes).toEqual({ written: 2, superseded: 1 });
  expect(treeOf(out)).toEqual({ 'p1/a/x.txt': 'new', 'p2/rooted': '' });
  const before = statSync(join(out, 'p2/rooted'));
  expect(Math.floor(before.mtimeMs)).toBe(1e12);

  // The same size and mtime as the version that is there.
  await a.store([textFile('a/x.txt', 'NEW', { timestamp: 3 }), textFile('later')]);
  expect((await runTask(a, 'export')).outcomes).toEqual({ written: 2, superseded: 2, unchanged: 1 });
  expect(treeOf(out)).toEqual({ 'p1/a/x.txt': 'NEW', 'p1/later': 'later', 'p2/rooted': '' });
  expect(statSync(join(out, 'p2/rooted')).ctimeMs).toBe(before.ctimeMs);
  utimesSync(join(out, 'p1/later'), 5, 5);
  expect((await runTask(a, 'export')).outcomes).toEqual({ superseded: 2, unchanged: 3 });
});

test('a version that arrives during the run does not keep the one before it out', async () => {
  await a.store(textFile('x', 'old', { timestamp: 1 }));
  const task = await clientOf(a).startTask({ type: 'export' });
  await a.store(textFile('x', 'new', { timestamp: 2 }));
  await finish(a, task);
  expect(treeOf(out)).toEqual({ 'p1/x': 'old' });
});

test('it selects by producer, prefix and date, and can keep every version', async () => {
  const old = textFile('a.old');
  await a.store([old, textFile('a.v', '1', { timestamp: 1 }), textFile('a.v', '2', { timestamp: 2 })]);
  await a.store([textFile('axv'), textFile('a.v', 'theirs', { producer: 'p2' })]);
  await a.db.collection('files').updateOne({ _id: old.id }, { $set: { at: new Date('2020-06-01') } });
  await runTask(a, 'export', { path: 'one', producer: 'p1', prefix: 'a.', since: '2021-01-01', versions: 'all' });
  await runTask(a, 'export', { path: 'two/', until: '2021-01-01' });
  expect(treeOf(out)).toEqual({ 'one/p1/a-1.v': '1', 'one/p1/a-2.v': '2', 'two/p1/a.old': 'a.old' });
});

test("nothing leaves the folder, and nobody's own file is replaced", async () => {
  mkdirSync(join(out, 'p1'), { recursive: true });
  mkdirSync(join(root, 'outside'));
  symlinkSync(join(root, 'outside'), join(out, 'p1/link'));
  writeFileSync(join(out, 'p1/mine'), 'edit');
  const files = [textFile('../../up'), textFile('x', 'x', { producer: '..' }), textFile('link/x'), textFile('mine')];
  await a.store([...files, textFile('fine')]);
  const { errors, succeeded } = await runTask(a, 'export');
  expect(files.map(({ id, head }) => errors[`${id} ${head.producer}/${head.filename}`])).toEqual(
    [/".." in it/, /".." in it/, /is a link/, /no older version/].map((text) => expect.stringMatching(text)),
  );
  expect([succeeded, readdirSync(join(root, 'outside'))]).toEqual([1, []]);
  rmSync(join(out, 'p1/link'));
  expect(treeOf(root)).toEqual({ 'out/p1/fine': 'fine', 'out/p1/mine': 'edit' });
  for (const params of [{ path: '../outside' }, { path: root }, { folder: root }])
    await expect(runTask(a, 'export', params)).rejects.toMatchObject({ code: 'bad_request' });
});

test('a folder that has vanished is not made anew: the export waits for as long as it takes, and says why', async () => {
  await a.store(textFile('first'));
  await runTask(a, 'export');
  renameSync(out, `${out}.away`);
  await a.configure({ tasks: { folders: { out } } });
  await a.store(textFile('second'));
  const task = await clientOf(a).startTask({ type: 'export' });
  for (let tries = 0; tries <= limits.taskTroubles; tries++) {
    await a.db.collection('tasks').updateOne({ _id: task.id }, { $set: { wakeAt: new Date(0) } });
    await a.taskTick();
  }
  expect(await a.json(`/tasks/${task.id}`)).toMatchObject({
    state: 'running',
    error: expect.stringContaining(`(${out}) is away`),
  });
  expect((await a.status()).findings).toContainEqual(expect.objectContaining({ kind: 'task', level: 'problem' }));
  expect(existsSync(out)).toBe(false);

  renameSync(`${out}.away`, out);
  await clientOf(a).changeTask(task.id, { state: 'running' });
  expect((await finish(a, task)).outcomes).toEqual({ unchanged: 1, written: 1 });
});

test('a folder that vanishes in mid-run fails no file', async () => {
  const files = Sample.many(30);
  await a.store(files);
  await a.configure({ tasks: { folders: { out } }, tickMs: 0 });
  const task = await clientOf(a).startTask({ type: 'export' });
  const tickUntil = (what, shows) =>
    until(what, async () => (await a.taskTick()) && shows(await a.json(`/tasks/${task.id}`)));
  await tickUntil('some are written', ({ succeeded }) => succeeded > 0);
  renameSync(out, `${out}.away`);
  await tickUntil('it waits', ({ error }) => error);
  expect(existsSync(out)).toBe(false);
  renameSync(`${out}.away`, out);
  expect(await finish(a, task)).toMatchObject({ succeeded: 30, failed: 0 });
});

test('damaged bytes come from a peer, and a file that nobody has whole leaves nothing behind', async () => {
  const [mendable, lost] = [textFile('mendable'), textFile('lost')];
  await a.store([mendable, lost], 2);
  await Promise.all([flipStoredBit(a.db, mendable.id), flipStoredBit(a.db, lost.id), flipStoredBit(b.db, lost.id)]);
  expect(await runTask(a, 'export')).toMatchObject({ succeeded: 1, failed: 1 });
  expect(treeOf(out)).toEqual({ 'p1/mendable': 'mendable' });
});
