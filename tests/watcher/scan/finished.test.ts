import { execFileSync } from 'node:child_process';
import { appendFileSync, closeSync, mkdirSync, openSync, renameSync, writeFileSync, writeSync } from 'node:fs';
import { expect } from 'vitest';
import { until } from '../../support/wait.ts';
import { testWithNodes, unprivileged } from '../site.ts';

const test = testWithNodes(1);

/** Waits out `count` settle periods of the watcher's own, by sending that many files one after another. */
async function settlePeriods(site, count) {
  for (let i = 0; i < count; i++) {
    site.drop('clock', 'tick');
    await until('the clock file has left', () => !site.sources.includes('clock'));
  }
}

const storedBesideClock = async (site) => (await site.stored()).filter(([filename]) => filename !== 'clock');

test('case 1: a file that is open for writing waits, and is stored once, whole', async ({ site }) => {
  const fd = openSync(site.path('slow'), 'w');
  writeSync(fd, 'first half, ');
  site.watch({ settle: '200ms' });
  await settlePeriods(site, 3);
  await site.reportsProblem('slow', 'waiting', /open for writing/);
  writeSync(fd, 'second half');
  closeSync(fd);
  await site.drained();
  expect(await storedBesideClock(site)).toEqual([['slow', 'first half, second half']]);
});

test('case 1: where the open handle is not visible, the newest file of that name is whole', async ({ site }) => {
  const fd = openSync(site.path('slow'), 'w');
  writeSync(fd, 'first half, ');
  const tap = await site.tap();
  // The original cannot go before its fresh receipt, so the writer resumes within the hold on any machine.
  const resumed = tap.beforeReply(
    (part) => part.fragments.length === 0,
    () => writeSync(fd, 'second half') && closeSync(fd),
  );
  const watcher = site.watch({ nodes: tap.url, settle: '200ms', hold: '400ms' }, unprivileged);
  await resumed;
  await site.drained();
  expect((await site.stored()).at(-1)).toEqual(['slow', 'first half, second half']);
  expect(watcher.output).toMatch(/open files cannot be seen/);
});

test('root in a container warns that it cannot see every handle', async ({ site }) => {
  const watcher = site.watch({ once: true }, ['unshare', '-Ur']);
  await watcher.exited;
  expect(watcher.output).toMatch(/open files cannot be seen/);
});

test('case 2: an empty file waits longer, and one that stays empty is stored as 0 bytes', async ({ site }) => {
  const watcher = site.watch({ settle: '1s' });
  await watcher.says(/watching/);
  writeFileSync(site.path('filled'), '');
  writeFileSync(site.path('empty'), '');
  const createdAt = Date.now();
  await until('three settle periods are over', () => Date.now() - createdAt >= 3000);
  appendFileSync(site.path('filled'), 'content');
  await site.drained();
  expect(await site.stored()).toEqual([
    ['empty', ''],
    ['filled', 'content'],
  ]);
  const [empty] = await site.files();
  expect(new Date(empty.timestamp) - createdAt).toBeGreaterThan(4900);
});

test('case 3: only final names are stored, and a temporary file left behind is reported', async ({ site }) => {
  const finals = { 'a.pdf.filepart': 'a.pdf', '.a.pdf.Xy12': 'b.pdf', 'a.crdownload': 'c', '~$a.docx': 'd.docx' };
  for (const name of [...Object.keys(finals), 'left.part']) writeFileSync(site.path(name), 'begun, ');
  site.watch({ settle: '200ms' });
  await settlePeriods(site, 3);
  for (const [name, final] of Object.entries(finals)) {
    appendFileSync(site.path(name), 'finished');
    renameSync(site.path(name), site.path(final));
  }
  await site.drained(['left.part']);
  expect(await storedBesideClock(site)).toEqual(Object.values(finals).map((name) => [name, 'begun, finished']));
  expect((await site.reportsProblem('left.part', 'skipped', /temporary/)).safeToWipe).toBe('no');
});

test('case 7: with no file events at all, the next scan finds the file, with default settings', async ({ site }) => {
  const share = site.mesh.folder();
  writeFileSync(`${share}/silent`, 'no event told of this');
  mkdirSync(site.path('share'));
  const inside = await site.namespace('true');
  site.watch({ settle: undefined, hold: undefined }, inside);
  await site.reports(({ safeToWipe }) => safeToWipe === 'yes');
  // A mount raises no event in the folder that it covers.
  execFileSync(inside[0], [...inside.slice(1), 'mount', '--bind', share, `${site.folder}/share`]);
  await until('the file is stored', async () => (await site.files()).length > 0);
  expect(await site.stored()).toEqual([['share/silent', 'no event told of this']]);
});

test('events bring a file in without a scan being due, in a new subfolder too', async ({ site }) => {
  site.watch({ rescan: '1h' });
  await site.reports(({ safeToWipe }) => safeToWipe === 'yes');
  for (const filename of ['a', 'new/deep/b', 'new/deep/c']) {
    site.drop(filename, filename);
    await site.drained();
  }
  expect((await site.files()).map(({ filename }) => filename)).toEqual(['a', 'new/deep/b', 'new/deep/c']);
});

test('--ignore adds names and paths to the default list', async ({ site }) => {
  const ignored = ['a.part', 'cache/x', 'deep/b.BAK', 'logs/today.log'];
  for (const filename of [...ignored, 'today.log']) site.drop(filename, 'x');
  expect(await site.once({ ignore: '*.{bak,old},logs/*.log,cache/' })).toBe(1);
  expect(site.sources).toEqual(ignored);
  expect(await site.stored()).toEqual([['today.log', 'x']]);

  expect(await site.once({ 'no-default-ignore': true })).toBe(0);
  expect(site.sources).toEqual([]);
});
