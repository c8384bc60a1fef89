import { mkdirSync, rmSync, symlinkSync, utimesSync } from 'node:fs';
import { expect } from 'vitest';
import { until } from '../support/wait.ts';
import { testWithNodes } from '../watcher/site.ts';
import { clientOf, runsOn } from './support.ts';

const test = testWithNodes(1);

/** Each run as its name and paths, oldest first. */
async function runsOf(site) {
  const runs = (await runsOn(site.node, { producer: site.name })).reverse();
  expect(runs.filter(({ state }) => state !== 'complete')).toEqual([]);
  const describe = async ({ id, name }) => {
    const { files, folders } = await clientOf(site.node).runFiles(id);
    return [name, ...files.map(({ path }) => path), ...folders.map((folder) => `${folder}/`)].join(' ');
  };
  return Promise.all(runs.map(describe));
}

const dropAll = (site, ...names) => names.map((name) => site.drop(name, name));

test('a run is there when its marker has left, and a second marker makes its next version', async ({ site }) => {
  dropAll(site, 'r/a', 'r/deep/b', 'r/DONE', 'loose');
  mkdirSync(site.path('r/empty'));
  site.watch({ marker: 'DONE' });
  await site.drained();
  expect(await runsOf(site)).toEqual(['r DONE a deep/b empty/']);
  dropAll(site, 'r/c', 'r/DONE');
  await site.drained();
  expect(await runsOf(site)).toEqual(['r DONE a deep/b empty/', 'r DONE a c deep/b empty/']);
});

test('the files that left before a crash are in the run', async ({ site }) => {
  dropAll(site, 'r/a', 'r/b', 'r/DONE', 'r/x.tmp');
  const watcher = site.watch({ marker: 'DONE' });
  await site.drained(['r/DONE', 'r/x.tmp']);
  await watcher.kill();
  rmSync(site.path('r/x.tmp'));
  expect(await site.once({ marker: 'DONE' })).toBe(0);
  expect(await runsOf(site)).toEqual(['r DONE a b']);
});

test('the marker stays until the list is stored, and a lost reply makes no second run', async ({ site }) => {
  dropAll(site, 'r/a', 'r/DONE');
  const tap = await site.tap();
  const { intercept } = tap.relay;
  tap.relay.intercept = async (request, forward) => {
    if (!request.path.startsWith('/runs')) return intercept(request, forward);
    await forward();
    throw new Error('the reply is lost');
  };
  const watcher = site.watch({ marker: 'DONE', nodes: tap.url });
  await site.reportsProblem('r/DONE', 'stuck', /./);
  expect(site.sources).toEqual(['r/DONE']);
  await watcher.kill();
  expect(await site.once({ marker: 'DONE' })).toBe(0);
  expect(await runsOf(site)).toEqual(['r DONE a']);
});

test('with --keep, a restart makes no new version, and a touched marker does', async ({ site }) => {
  dropAll(site, 'r/a');
  expect(await site.once({ keep: true })).toBe(0);
  dropAll(site, 'r/DONE');
  for (let i = 0; i < 2; i++) expect(await site.once({ marker: 'DONE', keep: true })).toBe(0);
  expect(await runsOf(site)).toEqual(['r DONE a']);
  dropAll(site, 'r/b');
  utimesSync(site.path('r/DONE'), 1, 1);
  expect(await site.once({ marker: 'DONE', keep: true })).toBe(0);
  expect(await runsOf(site)).toEqual(['r DONE a', 'r DONE a b']);
});

test('globs and --run-depth; two markers close one run', async ({ site }) => {
  dropAll(site, 'm/r/a', 'm/r/1.end', 'm/r/DONE', 'm/open/b', 'm/log');
  site.watch({ marker: 'DONE, *.end', 'run-depth': 2 });
  await site.drained(['m/open/b']);
  expect(await runsOf(site)).toEqual(['m/r 1.end DONE a']);
});

test.for([
  [['r/DONE', 'r/x.tmp'], {}, 'r/x.tmp: a temporary name'],
  [['r/DONE', 'r/link'], {}, 'r/link: a link'],
  [['instrument/r/DONE'], {}, 'instrument/r/DONE is too deep to close a run; if it should, use --run-depth 2'],
  [['r/DONE', 'r/lane/x'], { 'run-depth': 2, keep: true }, 'r/DONE is not deep enough'],
])('a run that cannot finish says why, before anything has settled: %j', async ([names, flags, cause], { site }) => {
  dropAll(site, ...names.filter((name) => name !== 'r/link'));
  if (names.includes('r/link')) symlinkSync('DONE', site.path('r/link'));
  await site.watch({ marker: 'DONE', settle: '1h', ...flags }).says(/a run cannot finish/);
  const isOurs = ({ kind, subject }) => kind === 'watcher-run' && subject === site.name;
  const finding = await until('it is a finding', async () => (await site.node.status()).findings.find(isOurs));
  expect(finding).toMatchObject({ level: 'problem', message: expect.stringContaining(cause) });
  expect(await runsOf(site)).toEqual([]);
});
