import { existsSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { until } from '../../support/wait.ts';
import { testWithNodes, upTo } from '../../watcher/site.ts';
import { namespace } from './support.ts';

const test = testWithNodes(1);

test('case 8: with no watches left, the warning names the limit, and scans find the files', async ({ site }) => {
  const watcher = site.watch({ rescan: '200ms' }, await namespace(site, 'echo 0 > /proc/sys/user/max_inotify_watches'));
  await watcher.says(/limit on file watches.*max_user_watches/);
  site.drop('sub/f', 'bytes');
  await site.drained();
  expect(await site.stored()).toEqual([['sub/f', 'bytes']]);
  expect(watcher.output).not.toMatch(/space|disk/i);
});

const smallDisk = 'mount -t tmpfs -o size=2m,nr_inodes=32 tmpfs "$0"';

/** Uses up the disk's blocks, or its inodes, with files that the watcher ignores. */
function fill(site, bytes) {
  expect(() => {
    for (const i of upTo(100)) writeFileSync(site.path(`filler-${i}.tmp`), Buffer.alloc(bytes));
  }).toThrow(/ENOSPC/);
}

const files = upTo(3).map((i) => [`f${i}`, `bytes ${i}`]);

for (const [lacking, fillerBytes] of [
  ['space', 4 << 20],
  ['inodes', 0],
]) {
  test(`case 17: files leave a disk that has no ${lacking} left from the start`, async ({ site }) => {
    const inside = await namespace(site, smallDisk);
    for (const [name, text] of files) writeFileSync(site.path(name), text);
    fill(site, fillerBytes);
    const fillers = site.sources.filter((name) => name.endsWith('.tmp'));
    // With no state for a later run to go by, even --once sits out the hold.
    await site.once({ hold: '1s' }, inside);
    expect([site.sources, site.held]).toEqual([fillers, []]);
    expect(await site.stored()).toEqual(files);
  });
}

test('case 17: when the disk fills up later, the reserve pays for the state', async ({ site }) => {
  const watcher = site.watch({ hold: '1h' }, await namespace(site, smallDisk));
  await site.reports(({ safeToWipe }) => safeToWipe === 'yes');
  expect(existsSync(site.path('.dropmesh/reserve'))).toBe(true);
  watcher.freeze();
  for (const [name, text] of files) writeFileSync(site.path(name), text);
  fill(site, 4 << 20);
  watcher.thaw();
  await until('the sources have left', () => site.sources.every((name) => name.endsWith('.tmp')));
  expect(site.held).toHaveLength(3);
  expect(await site.stored()).toEqual(files);
  expect(watcher.output).not.toMatch(/cannot save/);
});
