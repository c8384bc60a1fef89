import { appendFileSync, closeSync, openSync, renameSync, writeFileSync, writeSync } from 'node:fs';
import { expect } from 'vitest';
import { until } from '../../support/wait.ts';
import { testWithNodes } from '../site.ts';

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
