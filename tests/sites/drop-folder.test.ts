import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, linkSync, mkdirSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { KiB } from '../../shared/base/limits.ts';
import { dropFile, sourcesIn } from '../support/files.ts';
import { reservePort } from '../support/ports.ts';
import { program, runDropmesh } from '../support/process.ts';
import { until } from '../support/wait.ts';
import { testWithNodes } from '../watcher/site.ts';

const test = testWithNodes(1);

const housekeeping = [
  ...['.DS_Store', '._scan.tar.gz', 'Thumbs.db', 'Desktop.ini', '$RECYCLE.BIN/S-1/$R1.txt', 'lost+found/x', 'Icon\r'],
  ...['.stfolder/x', '.stignore', '@eaDir/x/thumb.jpg', '#recycle/x', '.Trash-1000/files/x', '.sync_1a2b.db-wal'],
];
const unfinished = [
  '.~tmp~/x',
  'd/.rsync-partial/x',
  'a.!sync',
  'a.!qB',
  'a.aria2',
  '.syncthing.a.tmp',
  '.goutputstream-AB12',
];
const ordinary = ['RECYCLE.BIN', 'a.sync', 'a.ut', '.config', 'lostfound', 'Icon', 'snapshot'];

test('what is meant to stay holds nothing back, and a yes counts it', async ({ site }) => {
  const staying = [...housekeeping, 'old.bak', 'always.tmp'].flatMap((name) => [name, `run/${name}`]);
  for (const name of [...staying, ...ordinary, 'run/x', 'run/DONE']) site.drop(name, 'text');
  mkdirSync(site.path('.rsync-partial'));
  const flags = { marker: 'DONE', ignore: '*.bak,always.tmp' };
  const watcher = site.watch({ ...flags, once: true });
  expect(await watcher.exited).toBe(0);
  expect(watcher.output).toContain(`everything is safe, but for ${staying.length + 1} names left out on purpose`);
  expect(site.sources).toEqual(staying.sort());
  expect((await site.node.json(`/runs?producer=${site.name}`)).runs).toMatchObject([{ state: 'complete', files: 2 }]);
  site.watch(flags);
  await site.reports(({ safeToWipe }) => safeToWipe === 'yes');
  const { output } = await runDropmesh(['status', '--url', site.node.url, '--producer', site.name]);
  expect(output).toContain(`It leaves out ${staying.length + 1} names on purpose.`);
});

test("other programs' unfinished data is left alone, and there is no yes", async ({ site }) => {
  for (const name of unfinished) site.drop(name, 'half');
  expect(await site.once()).toBe(1);
  expect([site.sources, await site.files()]).toEqual([unfinished.toSorted(), []]);
});

test("rsync's name for a file that starts with _ is told from what macOS keeps", async ({ site }) => {
  site.drop('._a.sqlite', Buffer.from('0005160700020000', 'hex'));
  expect(await site.once()).toBe(0);
  site.drop('._FUNC001.DAT.aB3xYz', 'half');
  expect(await site.once()).toBe(1);
});

test('a real rsync that delays its updates is not disturbed', async ({ site }) => {
  const from = site.mesh.folder();
  dropFile(from, 'a', 'first');
  dropFile(from, 'b', Buffer.alloc(400 * KiB, 'b'));
  site.watch({ rescan: '50ms' });
  await site.reports(() => true);
  const rsync = spawn('rsync', ['-a', '--delay-updates', '--bwlimit=200', `${from}/`, site.folder], {
    stdio: 'inherit',
  });
  expect(await once(rsync, 'exit')).toEqual([0, null]);
  await site.drained();
  expect((await site.files()).map(({ filename, size }) => [filename, size])).toEqual([
    ['a', 5],
    ['b', 400 * KiB],
  ]);
});

test.for([{}, { pass: 1 }, { hold: '1h' }])(
  'each of twelve hard links to two files is stored once, with %j',
  async (flags, { site }) => {
    const names = Array.from({ length: 12 }, (_, i) => `link-${String(i).padStart(2, '0')}`);
    for (const [i, name] of names.entries()) {
      if (i < 2) site.drop(name, Buffer.alloc(i * 3000 * KiB + 5, name));
      else linkSync(site.path(names[i % 2]), site.path(name));
    }
    expect(await site.once(flags)).toBe(0);
    expect([(await site.files()).map(({ filename }) => filename), site.sources]).toEqual([names, []]);
    expect(await site.files({ state: 'deleted' })).toEqual([]);
    expect(site.held).toHaveLength(flags.hold ? 12 : 0);
  },
);

test('with --state-dir nothing is written to the folder, and one that is away is not taken for empty', async ({
  site,
}) => {
  const flags = { keep: true, 'state-dir': site.mesh.folder(), rescan: '100ms' };
  site.drop('x', 'text');
  const watcher = site.watch(flags);
  await site.reports(({ safeToWipe, kept }) => safeToWipe === 'yes' && kept === 1);
  renameSync(site.folder, `${site.folder}.away`);
  await site.reports(({ safeToWipe, error }) => safeToWipe === 'no' && /is away/.test(error));
  await watcher.stop();
  expect([await site.once(flags), existsSync(site.folder)]).toEqual([1, false]);
  renameSync(`${site.folder}.away`, site.folder);
  expect([await site.once(flags), readdirSync(site.folder), (await site.files()).length]).toEqual([0, ['x'], 1]);

  const refusal = async (folder, ...more) =>
    (await runDropmesh(['watch', folder, '--once', '--name=p', `--nodes=${site.node.url}`, ...more])).output;
  expect(await refusal(site.mesh.folder(), '--keep', `--state-dir=${flags['state-dir']}`)).toContain(
    'give each folder its own',
  );
  expect(await refusal(site.folder, `--state-dir=${flags['state-dir']}`)).toContain('--state-dir needs --keep');
  expect(await refusal(site.folder, '--keep', `--state-dir=${site.path('state')}`)).toContain('keep the folders apart');
  expect(await refusal(site.folder, '--keep', '--remove-empty-folders=1h')).toContain('which --keep forbids');
});

test("emptied folders go once they are old enough, but not an open run's", async ({ site }) => {
  for (const name of ['done/d/x', 'done/DONE', 'open/x', 'shown/.DS_Store']) site.drop(name, 'text');
  for (const name of ['done/none', 'open/none', 'never/used']) mkdirSync(site.path(name), { recursive: true });
  const folders = () =>
    readdirSync(site.folder, { recursive: true })
      .filter((name) => !/^\.dropmesh|x$|Store$/.test(name))
      .sort();
  const before = folders().filter((name) => name !== 'done/DONE');
  expect([await site.once({ marker: 'DONE', 'remove-empty-folders': '1h' }), folders()]).toEqual([1, before]);
  site.watch({ marker: 'DONE', 'remove-empty-folders': '200ms', rescan: '100ms' });
  await until('the empty ones have gone', () => `${folders()}` === 'open,open/none,shown');
  site.drop('open/DONE', 'text');
  await until('the second run has gone', () => `${folders()}` === 'shown');
  const { runs } = await site.node.json(`/runs?producer=${site.name}`);
  expect(runs.map(({ name }) => name)).toEqual(['open', 'done']);
  for (const { id } of runs) expect((await site.node.json(`/runs/${id}/files`)).folders).toContain('none');
});

function writeConfig(site, config) {
  const path = join(site.mesh.folder(), 'watch.json');
  writeFileSync(
    path,
    typeof config === 'string' ? config : `\ufeff${JSON.stringify(config, null, 2).replaceAll('\n', '\r\n')}`,
  );
  return path;
}

test('one process watches several folders, each with its own producer and settings, and one that fails stops no other', async ({
  site,
}) => {
  const [late, port] = [`${site.mesh.folder()}/late`, await reservePort()];
  const path = writeConfig(site, {
    ...{
      nodes: [site.node.url],
      settle: '1h',
      hold: '0s',
      rescan: '100ms',
      ignore: ['*.{a,b}', '*.c'],
      'metrics-port': port,
    },
    folders: [
      { folder: site.folder, name: site.name, copies: 1 },
      { folder: 'beside', name: `${site.name}-2`, keep: true, ignore: '' },
      { folder: late, name: `${site.name}-3`, keep: true, 'state-dir': 'state' },
    ],
  });
  const beside = join(dirname(path), 'beside');
  for (const folder of [site.folder, beside]) for (const name of ['x', 'y.b']) dropFile(folder, name, 'text');
  const watcher = site.start(process.execPath, program, 'watch', '--config', path, '--settle=0s');
  const stored = async (end) =>
    (await site.node.files({ producer: site.name + end }))
      .map(({ filename }) => filename)
      .sort()
      .join();
  await site.drained(['y.b']);
  await until('the second is stored', async () => (await stored('-2')) === 'x,y.b');
  expect([await stored(''), sourcesIn(beside)]).toEqual(['x', ['x', 'y.b']]);
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  for (const [folder, error] of [
    [beside, 0],
    [late, 1],
  ])
    expect(metrics).toContain(`dropmesh_watcher_error{folder="${folder}"} ${error}`);
  dropFile(late, 'z', 'text');
  await until('the third is stored', async () => (await stored('-3')) === 'z');
  expect(await watcher.stop()).toBe(0);
});

test.for([
  [{ folders: [] }, 'folders must not be empty'],
  [{ folders: [{ folder: 'a' }] }, 'folders.0.name is required'],
  [{ name: 'p', folders: [{ folder: 'a', setle: '1s' }] }, 'folders.0.setle is not an option'],
  [{ name: 'p', folders: [{ folder: 'a', once: true }] }, 'folders.0.once is not an option'],
  [{ name: 'p', folders: [{ folder: 'a', settle: 5 }] }, 'folders.0.settle "5" must be a duration'],
  [{ name: 'p', ignore: ['Sample 1, raw'], folders: [{ folder: 'a' }] }, 'ignore has an item with a comma'],
  [{ name: 'p', token: 'a secret', folders: [{ folder: 'a' }] }, ': token must be printable'],
  [{ name: 'p', folders: [{ folder: 'a' }, { folder: 'a/b' }] }, 'keep the folders apart'],
  ['{"name": "p", "folders": [{"folder": "C:\\Data"}]}', 'write each \\ of a path as'],
  ['{"name": "p", "folders": [{"folder": "C:\\temp\\new"}]}', 'in JSON, write each \\ as'],
])('the configuration %j is refused', async ([config, cause], { site }) => {
  const { code, output } = await runDropmesh([
    'watch',
    '--config',
    writeConfig(site, config),
    '--once',
    `--nodes=${site.node.url}`,
  ]);
  expect([code, output]).toEqual([2, expect.stringContaining(cause)]);
});
