import { appendFileSync, chmodSync, closeSync, openSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { until } from '../support/wait.ts';
import { hasManifest, onlyManifest, testWithNodes } from './site.ts';

const test = testWithNodes(1);

const namesIn = (parts) => parts.map(({ head }) => head.filename);

test('--marker holds back a subfolder, and the marker is sent last', async ({ site }) => {
  for (const filename of ['run/a', 'run/deep/b', 'run/deep/DONE', 'other/c', 'loose']) site.drop(filename, 'x');
  const writer = openSync(site.path('run/a'), 'a');
  const tap = await site.tap();
  site.watch({ nodes: tap.url, marker: 'DONE' });
  await site.reportsProblem('other/c', 'waiting', /no DONE yet/);
  await site.reportsProblem('run/deep/b', 'waiting', /run.deep.DONE is too deep/);
  await site.drained(['other/c', 'run/a', 'run/deep/DONE', 'run/deep/b']);

  site.drop('run/DONE', '');
  await site.drained(['other/c', 'run/DONE', 'run/a']);
  await site.reportsProblem('run/DONE', 'waiting', /rest of its folder/);
  closeSync(writer);
  await site.drained(['other/c']);
  const sent = namesIn(tap.batches.flat().filter((part) => !onlyManifest(part)));
  expect(sent.slice(-2)).toEqual(['run/a', 'run/DONE']);
});

test('a marker whose first attempt failed waits for a file that came meanwhile', async ({ site }) => {
  site.drop('run/DONE', '');
  const tap = await site.tap();
  let [late, failing] = [false, true];
  tap.onBatch = (_parts, forward) => {
    if (!late) site.drop('run/late.part', 'x');
    late = true;
    return failing ? undefined : forward();
  };
  site.watch({ nodes: tap.url, marker: 'DONE' });
  await site.reportsProblem('run/DONE', 'waiting', /rest of its folder/);
  failing = false;
  renameSync(site.path('run/late.part'), site.path('run/late'));
  await site.drained();
  expect(namesIn(tap.batches[0])).toEqual(['run/late']);
});

test('the marker is released last: it outstays a held original that has to wait', async ({ site }) => {
  for (const filename of ['run/a', 'run/DONE']) site.drop(filename, 'x');
  const tap = await site.tap();
  const opened = tap.beforeReply(hasManifest, () => openSync(site.path('run/a'), 'a'));
  site.watch({ nodes: tap.url, marker: 'DONE' });
  const writer = await opened;
  await site.reportsProblem('run/DONE', 'waiting', /released first/);
  expect(site.held).toHaveLength(2);
  closeSync(writer);
  await site.drained();
});

test('--keep sends only changes, and a later run without it releases the sources', async ({ site }) => {
  const names = ['appended', 'chmodded', 'rewritten', 'same'];
  for (const name of names) utimesSync(site.drop(name, 'old'), 1e9, 1e9);
  expect(await site.once({ keep: true })).toBe(0);
  appendFileSync(site.path('appended'), '+');
  chmodSync(site.path('chmodded'), 0o600);
  writeFileSync(site.path('rewritten'), 'new');
  utimesSync(site.path('rewritten'), 1e9, 1e9);

  const tap = await site.tap();
  expect(await site.once({ nodes: tap.url, keep: true })).toBe(0);
  expect(namesIn(tap.batches.flat()).sort()).toEqual(['appended', 'rewritten']);
  expect(await site.reports(({ kept }) => kept === 4)).toMatchObject({ stuck: 0, problems: [] });
  expect(site.sources).toEqual(names);

  expect(await site.once({ nodes: tap.url })).toBe(0);
  expect([site.sources, site.held, tap.indexes]).toEqual([[], [], [1, 1]]);
  expect((await site.stored()).map(([, text]) => text)).toEqual(['old', 'old+', 'old', 'old', 'new', 'old']);
});

test('--keep: a source that had to wait for its comparison is safe again afterwards', async ({ site }) => {
  site.drop('f', 'bytes');
  site.watch({ keep: true });
  await until('it is stored', async () => (await site.files()).length === 1);
  const writer = openSync(site.path('f'), 'a');
  chmodSync(site.path('f'), 0o600);
  await site.reportsProblem('f', 'waiting', /open for writing/);
  closeSync(writer);
  expect(await site.reports(({ safeToWipe }) => safeToWipe === 'yes')).toMatchObject({ kept: 1, problems: [] });
  expect(await site.files()).toHaveLength(1);
});

test('--once fails if no node answers, and leaves the source', async ({ site }) => {
  site.drop('f', 'bytes');
  const tap = await site.tap();
  tap.relay.intercept = () => undefined;
  const watcher = site.watch({ nodes: tap.url, once: true });
  expect(await watcher.exited).toBe(1);
  expect(watcher.logs.at(-1).problems).toMatchObject([{ filename: 'f', state: 'stuck' }]);
  expect(site.sources).toEqual(['f']);
});

test('--once fails on a file that is still open, and sends the rest', async ({ site }) => {
  site.drop('done', 'x');
  const writer = openSync(site.drop('open', 'x'), 'a');
  site.defer(() => closeSync(writer));
  expect(await site.once({ settle: '200ms' })).toBe(1);
  expect([site.sources, await site.stored()]).toEqual([['open'], [['done', 'x']]]);
});

test('--once does not wait for the hold, but sends a held original that has grown', async ({ site }) => {
  site.drop('f', 'old');
  expect(await site.once({ hold: '1h' })).toBe(0);
  appendFileSync(site.held[0], ' and new');
  expect(await site.once({ hold: '1h' })).toBe(0);
  expect([site.held.length, (await site.stored()).at(-1)]).toEqual([1, ['f', 'old and new']]);
});

test('the report counts what is waiting, sending and skipped', async ({ site }) => {
  site.drop('sending', 'x');
  site.drop('skipped.tmp', 'x');
  site.drop('run/waiting', 'x');
  const tap = await site.tap();
  tap.onBatch = () => new Promise(() => undefined);
  site.watch({ nodes: tap.url, marker: 'DONE' });
  const counts = { waiting: 1, sending: 1, skipped: 1, held: 0, kept: 0, stuck: 0 };
  expect(await site.reports(({ sending }) => sending)).toMatchObject({ ...counts, error: null, safeToWipe: 'no' });
});
