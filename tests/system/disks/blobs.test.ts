import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, statfsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { KiB, MiB } from '../../../shared/base/limits.ts';
import { dropFile, sha256, sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { randomFile, send } from '../../support/requests.ts';
import { until } from '../../support/wait.ts';
import { runTask } from '../../tasks/support.ts';
import { Folder } from '../places.ts';
import { Disk } from './disk.ts';

/** Node a keeps its blobs on a disk of their own. Its MongoDB, and any other node, are elsewhere. */
async function site({ nodes = 1, below = '', flags = [] } = {}) {
  const disk = new Disk();
  const mesh = await Mesh.start(Array.from({ length: nodes }, () => freshDatabase(inject('mongoUri'))));
  onTestFinished(() => mesh.close());
  const folder = new Folder(join(disk.path, below));
  const [a, b] = mesh.nodes;
  await a.restart(['--blobs', folder.target, ...flags]);
  const free = () => statfsSync(disk.path).bavail * statfsSync(disk.path).bsize;
  const filler = join(disk.path, 'filler');
  const leaveFree = (bytes) => execFileSync('fallocate', ['-l', `${free() - bytes}`, filler]);
  return { mesh, a, b, disk, folder, free, leaveFree, makeRoom: () => rmSync(filler) };
}

const largeFiles = (count, fragmentSize = 40 * KiB) =>
  Array.from({ length: count }, () => randomFile(crypto.randomUUID(), 3, fragmentSize));

async function store(node, files) {
  for (const outcome of await Promise.all(files.map((file) => send(node, file)))) expect(outcome.receipt).toBeDefined();
}

async function expectWhole(node, files) {
  for (const { id, bytes } of files) expect(await node.contentHash(id)).toBe(sha256(bytes));
}

async function refusalOf(node, { batch }) {
  const response = await node.post('/ingest?copies=1', batch);
  return { status: response.status, ...(await response.json()).error };
}

async function problemsOf(node) {
  await node.tick();
  return (await node.status()).findings.filter(({ level }) => level === 'problem');
}

test('what was acknowledged outlasts a power cut, from the first file of a new folder on', async () => {
  const { a, disk } = await site({ below: 'new/blobs' });
  const files = [];
  for (const count of [1, 30, 1]) {
    files.push(...largeFiles(count));
    await store(a, files.slice(-count));
    await disk.cutPower(() => a.process.kill());
    await expectWhole(await a.start(), files);
  }
});

test('so does what move-blobs has taken out of MongoDB, and a deleted file does not come back', async () => {
  const { a, disk, folder } = await site();
  const [deleted, ...kept] = largeFiles(10);
  await store(await a.restart(), [deleted, ...kept]);
  await a.restart(['--blobs', folder.target]);
  expect(await runTask(a, 'move-blobs')).toMatchObject({ outcomes: { moved: 10 } });
  await disk.cutPower(() => a.process.kill());
  await expectWhole(await a.start(), [deleted, ...kept]);

  await a.purge(deleted.id);
  await until('it is purged', async () => (await a.tick()) && (await folder.blobs()).length === 9);
  await disk.cutPower(() => a.process.kill());
  expect(await folder.blobs()).toHaveLength(9);
});

test.each([
  ['in mid-blob', MiB],
  ['to the last block', 0],
])('a disk that fills %s gives a refusal, a finding and no receipt, until there is room', async (_name, left) => {
  const { mesh, a, folder, leaveFree, makeRoom } = await site({ below: 'blobs' });
  const [[first, second], drop] = [largeFiles(2, MiB), mesh.folder()];
  await store(a, [first]);
  leaveFree(left);
  const message = expect.stringContaining(folder.target);
  expect(await refusalOf(a, second)).toEqual({ status: 507, code: 'store_full', message });
  expect(JSON.stringify(await problemsOf(a))).toContain(folder.target);
  dropFile(drop, 'source', second.bytes);
  const watcher = mesh.watch(drop, { once: true });
  await watcher.says(/is full/);
  await watcher.stop();
  expect([sourcesIn(drop), (await a.files()).length]).toEqual([['source'], 1]);
  await until('no part of a blob is left', async () => (await folder.blobs()).length === 1);
  await expectWhole(a, [first]);

  makeRoom();
  expect(await mesh.watch(drop, { once: true }).exited).toBe(0);
  await store(a, [second]);
  await expectWhole(a, [first, second, { ...second, id: (await a.files({ filename: 'source' }))[0].id }]);
  // So small a disk is always short of space.
  expect(await problemsOf(a)).toMatchObject([{ kind: 'space', message: expect.stringContaining('has only') }]);
});

test('--min-free watches the disk of the blobs', async () => {
  const { a, folder, leaveFree, makeRoom } = await site({ flags: ['--min-free', '20MiB'] });
  const [first, second] = largeFiles(2);
  await store(a, [first]);
  leaveFree(10 * MiB);
  await until('the node is full', async () => (await a.status()).full);
  const message = expect.stringContaining(`free in ${folder.target}`);
  expect(await refusalOf(a, second)).toEqual({ status: 507, code: 'store_full', message });
  expect(await problemsOf(a)).toMatchObject([{ kind: 'space', message: expect.stringContaining('--min-free') }]);

  makeRoom();
  await until('it has room', async () => !(await a.status()).full);
  await store(a, [second]);
});

test.each([
  ['is the mount point', ''],
  ['lies below it', 'deep/blobs'],
])('an unmounted disk is an outage and no more, if the folder %s', async (_name, below) => {
  const { mesh, a, b, disk, folder } = await site({ nodes: 2, below });
  const [deleted, late, refused, ...kept] = largeFiles(6);
  await store(a, [deleted, ...kept]);
  await mesh.converge(4);
  const before = await folder.blobs();
  disk.unmount();

  await store(b, [late]);
  await b.purge(deleted.id);
  // First the process that had seen the disk, then one that never has.
  for (const _ of [1, 2]) {
    const message = expect.stringContaining(folder.target);
    expect(await refusalOf(a, refused)).toEqual({ status: 503, code: 'store_unavailable', message });
    await expectWhole(a, kept);
    for (const node of [b, a]) await Promise.all([node.tick(), node.taskTick()]);
    expect(await problemsOf(a)).toContainEqual(expect.objectContaining({ kind: 'blobs-away' }));
    expect([(await a.status()).damaged, (await a.files()).length, readdirSync(disk.path)]).toEqual([[], 3, []]);
    await a.restart(['--blobs', folder.target]);
  }

  disk.mount();
  await store(a, [refused]);
  await mesh.converge(5);
  const old = async () => (await folder.blobs()).filter((key) => ![late, refused].some(({ id }) => key.includes(id)));
  await until('the deleted file is purged', async () => (await a.tick()) && (await old()).length === 3);
  expect(await old()).toEqual(before.filter((key) => !key.includes(deleted.id)));
  expect((await problemsOf(a)).map(({ kind }) => kind)).not.toContain('blobs-away');
  await b.process.stop();
  await expectWhole(a, [...kept, late, refused]);
});

test('below --min-free the oldest files leave the trash, and only as many as it takes', async () => {
  const { a, leaveFree } = await site({ flags: ['--min-free', '20MiB'] });
  const files = largeFiles(4, MiB);
  await store(a, files);
  for (const { id } of files) await a.delete(id);
  leaveFree(16 * MiB);
  await until('the trash has shrunk', async () => (await a.tick()) && (await a.status()).trash.files < 4);
  for (const _ of [1, 2]) await a.tick();
  const statuses = [];
  for (const { id } of files) statuses.push((await a.json(`/files/${id}`)).restorableUntil !== null);
  expect(statuses).toEqual([false, false, true, true]);
});

test('the disk has its space back after a purge, and after a move to another place', async () => {
  const { mesh, a, free } = await site();
  const empty = free();
  const usedMiB = () => Math.round((empty - free()) / MiB);
  const files = largeFiles(4, 3 * MiB);
  await store(a, files);
  expect(usedMiB()).toBe(36);

  for (const { id } of files.splice(0, 2)) await a.purge(id);
  await until('half is free', async () => (await a.tick()) && usedMiB() === 18);
  await a.restart(['--blobs', mesh.folder()]);
  expect(await runTask(a, 'move-blobs')).toMatchObject({ outcomes: { moved: 2 } });
  expect(usedMiB()).toBe(0);
  await expectWhole(a, files);
});
