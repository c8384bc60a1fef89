import { mkdirSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { runsOn } from '../../runs/support.ts';
import { testWithNodes, upTo } from '../../watcher/site.ts';
import { namespace } from '../linux/support.ts';

const test = testWithNodes(1);

test('case 8: 20,000 files created while the watcher is stopped are each stored once, as one run', async ({ site }) => {
  // In memory, as creating and removing the files would otherwise be most of the cost.
  const watcher = site.watch({ copies: 1, marker: 'DONE' }, await namespace(site, 'mount -t tmpfs tmpfs "$0"'));
  await site.reports(({ safeToWipe }) => safeToWipe === 'yes');
  watcher.freeze();
  mkdirSync(site.path('r'));
  const names = [...upTo(19_999), 'DONE'].map((name) => `r/${name}`).sort();
  for (const name of names) writeFileSync(site.path(name), name);
  watcher.thaw();
  await site.reports(({ safeToWipe }) => safeToWipe === 'yes' && site.sources.length + site.held.length === 0, 80_000);
  const stored = (await site.files()).map(({ filename, size }) => `${filename} ${size}`);
  expect(stored).toEqual(names.map((name) => `${name} ${name.length}`));
  expect(await runsOn(site.node)).toMatchObject([{ name: 'r', files: 20_000, state: 'complete' }]);
});
