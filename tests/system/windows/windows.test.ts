import { randomBytes } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { treeOf } from '../../cli/support.ts';
import { store } from '../../names/support.ts';
import { dropFile, heldIn, sourcesIn } from '../../support/files.ts';
import { stall, useNodes } from '../../support/in-process.ts';
import { until } from '../../support/wait.ts';
import { useWine } from './wine.ts';

const [a] = useNodes('a');
const wine = useWine();

const watch = (folder, ...flags) => [
  'watch',
  folder,
  '--name=p1',
  `--nodes=${a.url}`,
  '--settle=0s',
  '--hold=0s',
  ...flags,
];
const command = (name, ...args) => wine.run(name, `--url=${a.url}`, ...args);
const succeeds = async (running) => expect(await running).toEqual({ code: 0, output: (await running).output });
const stored = async () => (await a.files()).map(({ filename, size }) => `${filename} ${size}`).sort();

/** Read-only, and shared with nobody, as some scanners open a file. */
const exclusively = 0x10000000;

test('a file that is still open is not stored, and there is no yes until it is closed', async () => {
  const folder = join(wine.root, 'open');
  dropFile(folder, 'growing', 'first half');
  const close = await wine.keepOpen('D:\\open\\growing', 'a');
  const { code, output } = await wine.run(...watch('D:\\open', '--once'));
  expect([code, output, await stored()]).toEqual([1, expect.stringContaining('open in another program'), []]);
  appendFileSync(join(folder, 'growing'), ', second half');
  const watcher = wine.dropmesh(watch('D:\\open'));
  await watcher.says(/watching/);
  await close();
  await until('the file has left', () => sourcesIn(folder).length + heldIn(folder).length === 0);
  await watcher.kill();
  expect(await stored()).toEqual(['growing 23']);
  // The lock of the one that was killed does not block the next.
  await succeeds(wine.run(...watch('D:\\open', '--once')));
});

test('a scanner that has a file just as it is to be moved, removed or replaced only delays that', async () => {
  const folder = join(wine.root, 'scanned');
  dropFile(folder, 'x', 'text');
  async function scanDuring(path, during, pathOf) {
    const held = stall(a, path);
    await held.reached;
    const close = await wine.keepOpen(pathOf(), exclusively);
    held.release();
    await during();
    return close;
  }
  const watcher = wine.dropmesh(watch('D:\\scanned', '--once', '--log-level=debug'));
  const closeSource = await scanDuring(
    '/ingest',
    () => watcher.says(/"stored"/),
    () => 'D:\\scanned\\x',
  );
  expect(sourcesIn(folder)).toEqual(['x']);
  const scanning = scanDuring(
    '/ingest',
    () => watcher.says(/open in another program/),
    () => `D:\\scanned\\.dropmesh\\held\\${basename(heldIn(folder)[0])}`,
  );
  await closeSource();

  await (await scanning)();
  expect([await watcher.exited, sourcesIn(folder), heldIn(folder), await stored()]).toEqual([0, [], [], ['x 4']]);

  const { id } = await store(a, 'y', randomBytes(100_000));
  dropFile(folder, 'y', 'old');
  const getting = command('get', 'y', '--force', '-o', 'D:\\scanned\\');
  const isFetched = () =>
    readdirSync(folder).some((name) => name.endsWith('.part') && readFileSync(join(folder, name)).length === 100_000);
  await (
    await scanDuring(
      `/files/${id}/content`,
      () => until('the draft is whole', isFetched),
      () => 'D:\\scanned\\y',
    )
  )();
  await succeeds(getting);
  expect(readFileSync(join(folder, 'y')).length).toBe(100_000);
});

test("one process takes a drive's folder, a share and long paths, as the service's recipe runs it", async () => {
  const long = `${'a-long-folder-name/'.repeat(16)}é.txt`;
  for (const name of [`drive/run/${long}`, 'drive/run/DONE', 'drive/Thumbs.db', `share/${long}`])
    dropFile(wine.root, `service/${name}`, 'text');
  const folders = [
    { folder: 'd:/service/drive', name: 'p1', marker: 'DONE', 'remove-empty-folders': '0s' },
    { folder: '\\\\server\\share\\service\\share', name: 'p2', keep: true, 'state-dir': 'state' },
  ];
  writeFileSync(
    join(wine.root, 'service/watch.json'),
    JSON.stringify({ nodes: a.url, settle: '0s', hold: '0s', folders }),
  );
  const [, typed] = /<arguments>.*dropmesh\.js" (.*)<\/arguments>/.exec(
    readFileSync('infra/windows/dropmesh-watch.xml', 'utf8'),
  );
  const args = typed.replaceAll('"', '').replace('%BASE%', 'D:\\service').split(' ');
  await succeeds(wine.run(...args, '--once'));
  expect(await stored()).toEqual([`${long} 4`, 'run/DONE 4', `run/${long} 4`]);
  expect(readdirSync(join(wine.root, 'service/drive')).sort()).toEqual(['.dropmesh', 'Thumbs.db']);
  expect(readdirSync(join(wine.root, 'service/share'))).toEqual(['a-long-folder-name']);

  await succeeds(command('get', '--run', 'run', '-o', '\\\\server\\share\\back'));
  expect(treeOf(join(wine.root, 'back'))).toEqual({ [`run/${long}`]: 'text', 'run/DONE': 'text' });
  await succeeds(command('put', 'D:\\back\\run', '--producer=p3', '--marker=DONE'));
  expect((await a.files({ producer: 'p3' })).map(({ filename }) => filename).sort()).toEqual([
    'run/DONE',
    `run/${long}`,
  ]);
});

test('names that Windows cannot hold are all saved, under names that it tells, and none overwrites another', async () => {
  const names = [
    'a:b',
    'CON',
    'nul.txt',
    'dot.',
    'space ',
    'back\\slash',
    '..\\up',
    'q?*',
    'Readme',
    'README',
    'D/x',
    'd/x',
    'a%3Ab',
  ];
  for (const name of names) await store(a, name);
  const out = join(wine.root, 'names/out');
  mkdirSync(out, { recursive: true });
  const get = (...args) => command('get', '--force', '-o', 'D:\\names\\out', ...args);
  const { code, output } = await get('--prefix=');
  expect([code, Object.values(treeOf(out)).sort()]).toEqual([0, names.toSorted()]);
  expect(output.match(/its name does not suit/g)).toHaveLength(10);
  expect(output).toContain('CON: its name does not suit this file system, so it is D:\\names\\out\\_CON');
  expect((await get('--prefix=')).output.match(/^unchanged /gm)).toHaveLength(names.length);
  await store(a, 'readme');
  await succeeds(get('readme'));
  expect([Object.values(treeOf(out)).sort(), existsSync(join(out, '../up'))]).toEqual([
    [...names, 'readme'].sort(),
    false,
  ]);
});

test('the other commands work', async () => {
  await a.configure({ trashMs: 60_000 });
  await store(a, 'é.txt');
  await a.tick();
  const lines = [
    ['ls'],
    ['du'],
    ['status'],
    ['verify', 'é.txt'],
    ['share', 'é.txt'],
    ['get', 'é.txt', '-o', '-'],
    ['runs'],
  ];
  await Promise.all(lines.map((args) => succeeds(command(...args))));
  await succeeds(command('rm', 'é.txt', '--yes'));
  await succeeds(command('restore', 'é.txt'));
  expect(await stored()).toEqual(['é.txt 6']);
});
