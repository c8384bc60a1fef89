import { chmodSync } from 'node:fs';
import { expect } from 'vitest';
import { until } from '../../support/wait.ts';
import { testWithNodes, upTo } from '../../watcher/site.ts';
import { unprivileged } from './support.ts';

const test = testWithNodes(1);

test('case 10: a 255-byte name is stored, and an unreadable file holds up nothing', async ({ site }) => {
  const good = ['0'.repeat(255), ...upTo(100).map((i) => `good-${i}`)].sort();
  for (const filename of good) site.drop(filename, filename);
  chmodSync(site.drop('0-unreadable', 'secret'), 0);
  site.watch({}, unprivileged);
  await site.drained(['0-unreadable']);
  expect(await site.stored()).toEqual(good.map((filename) => [filename, filename]));
  await site.reportsProblem('0-unreadable', 'stuck', /cannot be read.*EACCES/);

  chmodSync(site.path('0-unreadable'), 0o644);
  await site.drained();
  expect((await site.stored())[0]).toEqual(['0-unreadable', 'secret']);
});

test('a subfolder that cannot be listed is reported, and what --keep knows of it is kept', async ({ site }) => {
  site.drop('sub/f', 'bytes');
  await site.once({ keep: true });
  chmodSync(site.path('sub'), 0);
  const code = await site.once({ keep: true }, unprivileged);
  chmodSync(site.path('sub'), 0o755);
  expect(code).toBe(1);
  await site.reportsProblem('sub', 'skipped', /cannot be read.*EACCES/);
  expect(await site.once({ keep: true })).toBe(0);
  expect(await site.stored()).toEqual([['sub/f', 'bytes']]);
});

test('a source that cannot be removed is reported, and not sent again', async ({ site }) => {
  site.drop('locked/f', 'bytes');
  chmodSync(site.path('locked'), 0o555);
  site.defer(() => chmodSync(site.path('locked'), 0o755));
  const tap = await site.tap();
  const watcher = site.watch({ nodes: tap.url, rescan: '100ms' }, unprivileged);
  await site.reportsProblem('locked/f', 'stuck', /stored, but cannot be removed.*EACCES/);
  await watcher.kill();

  const asked = tap.batches.length;
  site.watch({ nodes: tap.url, rescan: '100ms' }, unprivileged);
  await until('the next watcher has tried too', () => tap.batches.length > asked + 1);
  chmodSync(site.path('locked'), 0o755);
  await site.drained();
  expect(tap.indexes).toEqual([1]);
  expect(await site.stored()).toEqual([['locked/f', 'bytes']]);
});

test('the marker is released last: it stays beside a source that cannot be removed', async ({ site }) => {
  for (const filename of ['run/locked/a', 'run/DONE']) site.drop(filename, 'x');
  chmodSync(site.path('run/locked'), 0o555);
  site.defer(() => chmodSync(site.path('run/locked'), 0o755));
  await site.once({ marker: 'DONE' }, unprivileged);
  expect([site.sources, (await site.files()).length]).toEqual([['run/DONE', 'run/locked/a'], 2]);
  chmodSync(site.path('run/locked'), 0o755);
  expect(await site.once({ marker: 'DONE' })).toBe(0);
  expect([site.sources, site.held, (await site.files()).length]).toEqual([[], [], 2]);
});
