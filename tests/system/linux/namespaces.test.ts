import { execFileSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { expect } from 'vitest';
import { until } from '../../support/wait.ts';
import { testWithNodes } from '../../watcher/site.ts';
import { namespace, unprivileged } from './support.ts';

const test = testWithNodes(1);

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

test('case 7: with no file events at all, the next scan finds the file, with default settings', async ({ site }) => {
  const share = site.mesh.folder();
  writeFileSync(`${share}/silent`, 'no event told of this');
  mkdirSync(site.path('share'));
  const inside = await namespace(site, 'true');
  site.watch({ settle: undefined, hold: undefined }, inside);
  await site.reports(({ safeToWipe }) => safeToWipe === 'yes');
  // A mount raises no event in the folder that it covers.
  execFileSync(inside[0], [...inside.slice(1), 'mount', '--bind', share, `${site.folder}/share`]);
  await until('the file is stored', async () => (await site.files()).length > 0);
  expect(await site.stored()).toEqual([['share/silent', 'no event told of this']]);
});

test('a read-only share is sent with --state-dir, and its bare mount point is an outage, also after a restart', async ({
  site,
}) => {
  const inside = await namespace(site, 'mount -t tmpfs none $0; echo text >$0/x; mount -o remount,ro $0');
  const refused = site.watch({ keep: true, once: true }, inside);
  expect([await refused.exited, refused.output]).toEqual([1, expect.stringContaining('use --keep and --state-dir')]);
  const flags = { keep: true, 'state-dir': site.mesh.folder() };
  expect(await site.once(flags, inside)).toBe(0);
  // Outside the namespace nothing is mounted.
  const away = site.watch({ ...flags, once: true });
  expect([await away.exited, away.output]).toEqual([1, expect.stringContaining('nothing is mounted at')]);
  expect([await site.once(flags, inside), await site.stored()]).toEqual([0, [['x', 'text\n']]]);
});

test('case 16: a watcher in another container keeps a second one out, until it is killed', async ({ site }) => {
  const first = site.watch({}, ['unshare', '-Urpf', '--kill-child']);
  await first.says(/watching/);
  const second = site.watch({ name: 'second' });
  expect(await second.exited).toBe(1);
  expect(second.output).toContain(`in use by watcher ${site.name}`);
  await first.kill();
  expect(await site.once()).toBe(0);
});
