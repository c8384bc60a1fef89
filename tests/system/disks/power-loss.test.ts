import {
  closeSync,
  fsyncSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readFileSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { run, textFile, treeOf, workFolder } from '../../cli/support.ts';
import { heldIn, sourcesIn } from '../../support/files.ts';
import { useNodes } from '../../support/in-process.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { until } from '../../support/wait.ts';
import { runTask } from '../../tasks/support.ts';
import { Disk } from './disk.ts';

const [a] = useNodes('a');
const texts = Object.fromEntries(
  Array.from({ length: 40 }, (_, i) => [`f${i}`, `the bytes of file ${i}\n`.repeat(400)]),
);

async function site() {
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))]);
  const disk = new Disk();
  onTestFinished(() => mesh.close());
  const folder = join(disk.path, 'drop');
  mkdirSync(folder);
  const newest = async () => {
    const cwd = workFolder();
    expect((await run(mesh.nodes[0], ['get', '--prefix', ''], { cwd })).code).toBe(0);
    return treeOf(cwd);
  };
  return { mesh, node: mesh.nodes[0], disk, folder, newest };
}

/** Commits the file system's journal, as any program's fsync does, and with it the names but not the bytes of other files. */
function commit(folder) {
  const fd = openSync(join(folder, '..', 'other'), 'w');
  fsyncSync(fd);
  closeSync(fd);
}

test('originals that come back empty from a power cut in their hold do not become the newest version', async () => {
  const { mesh, node, disk, folder, newest } = await site();
  for (const [name, text] of Object.entries(texts)) writeFileSync(join(folder, name), text, { flag: 'wx' });
  const watcher = mesh.watch(folder, { hold: '1h' });
  await until('all are held', () => heldIn(folder).length === 40);
  commit(folder);
  await disk.cutPower(() => watcher.kill());
  expect(heldIn(folder).map((path) => statSync(path).size)).toEqual(Array(40).fill(0));

  expect(await mesh.watch(folder, { once: true }).exited).toBe(0);
  expect([await newest(), heldIn(folder), (await node.files()).length]).toEqual([texts, [], 40]);
});

test.each([
  ['are kept', { keep: true }, { keep: true }],
  ['were kept, and are released', { keep: true }, {}],
])('nor do originals that %s', async (_name, before, after) => {
  const { mesh, disk, folder, newest } = await site();
  for (const [name, text] of Object.entries(texts)) writeFileSync(join(folder, name), text, { flag: 'wx' });
  expect(await mesh.watch(folder, { ...before, once: true }).exited).toBe(0);
  await disk.cutPower();
  expect(Object.values(treeOf(folder))).toEqual(Array(40).fill(''));

  for (const _ of [1, 2]) expect(await mesh.watch(folder, { ...after, once: true }).exited).toBe(0);
  expect([await newest(), sourcesIn(folder).length]).toEqual([texts, after.keep ? 40 : 0]);
});

test.each([
  [
    'its start',
    (fd) => [writeFileSync(fd, texts.f0.slice(0, 4096)), fsyncSync(fd), writeFileSync(fd, texts.f0.slice(4096))],
  ],
  ['zeros', (fd) => [ftruncateSync(fd, texts.f0.length), fsyncSync(fd), writeFileSync(fd, texts.f0)]],
])('one that comes back as %s is stored, as an older version', async (_name, write) => {
  const { mesh, node, disk, folder, newest } = await site();
  const fd = openSync(join(folder, 'f0'), 'wx');
  write(fd);
  closeSync(fd);
  expect(await mesh.watch(folder, { hold: '1h', once: true }).exited).toBe(0);
  commit(folder);
  await disk.cutPower();
  const left = readFileSync(heldIn(folder)[0], 'utf8');
  expect([left === texts.f0, left.length > 0]).toEqual([false, true]);

  expect(await mesh.watch(folder, { once: true }).exited).toBe(0);
  const [latest] = await node.files();
  expect([await newest(), String(await node.content(latest.id)), heldIn(folder)]).toEqual([{ f0: texts.f0 }, left, []]);
});

test.each([
  ['with the same size and mtime', 'new bytes', (path) => utimesSync(path, 1e9, 1e9)],
  ['to be shorter', 'new', () => undefined],
  ['to be empty', '', () => undefined],
])(
  'case 4: a held original that is rewritten %s while the watcher is down is the newest version',
  async (_name, text, date) => {
    const { mesh, folder, newest } = await site();
    writeFileSync(join(folder, 'f'), 'old bytes');
    utimesSync(join(folder, 'f'), 1e9, 1e9);
    await mesh.watch(folder, { hold: '1h', once: true }).exited;
    writeFileSync(heldIn(folder)[0], text);
    date(heldIn(folder)[0]);
    expect(await mesh.watch(folder, { once: true }).exited).toBe(0);
    expect(await newest()).toEqual({ f: text });
  },
);

test('what get has saved, or has found in place, outlasts a power cut', async () => {
  const disk = new Disk();
  await a.store([textFile('deep/er/one'), textFile('found')]);
  const out = join(disk.path, 'new/out');
  expect((await run(a, ['get', '--prefix', 'deep/', '-o', out])).code).toBe(0);
  await disk.cutPower();
  expect(treeOf(out)).toEqual({ 'deep/er/one': 'deep/er/one' });

  writeFileSync(join(out, 'found'), 'found', { flag: 'wx' });
  expect((await run(a, ['get', 'found', '-o', out])).out).toContain('unchanged');
  await disk.cutPower();
  expect(readFileSync(join(out, 'found'), 'utf8')).toBe('found');
});

test('so does what an export has written', async () => {
  const disk = new Disk();
  const out = join(disk.path, 'out');
  await a.configure({ tasks: { folders: { out } } });
  await a.store([textFile('deep/er/one'), textFile('two')]);
  expect(await runTask(a, 'export')).toMatchObject({ state: 'done', succeeded: 2 });
  await disk.cutPower();
  expect(treeOf(out)).toEqual({ 'p1/deep/er/one': 'deep/er/one', 'p1/two': 'two' });
});
