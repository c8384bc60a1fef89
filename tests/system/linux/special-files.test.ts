import { execFileSync } from 'node:child_process';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { expect } from 'vitest';
import { testWithNodes } from '../../watcher/site.ts';

const test = testWithNodes(1);

test('case 11: a FIFO and links are reported, and never opened', async ({ site }) => {
  const outside = site.mesh.folder();
  writeFileSync(`${outside}/secret`, 'outside');
  execFileSync('mkfifo', [site.path('fifo')]);
  symlinkSync('..', site.path('parent'));
  symlinkSync(`${outside}/secret`, site.path('secret'));
  site.drop('plain', 'inside');
  // This open returns as soon as anyone opens the FIFO for reading.
  let opened = false;
  const writer = open(site.path('fifo'), 'w').finally(() => {
    opened = true;
  });
  site.defer(() => Promise.all([open(site.path('fifo'), 'r+'), writer]).then((all) => all.map((end) => end.close())));

  site.watch();
  await site.drained(['fifo', 'parent', 'secret']);
  await site.reportsProblem('fifo', 'skipped', /not a regular file/);
  for (const link of ['parent', 'secret']) await site.reportsProblem(link, 'skipped', /never followed/);
  expect(opened).toBe(false);
  expect(await site.stored()).toEqual([['plain', 'inside']]);
  expect(readFileSync(`${outside}/secret`, 'utf8')).toBe('outside');
});
