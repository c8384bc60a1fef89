import {
  appendFileSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { expect } from 'vitest';
import { testWithNodes } from '../site.ts';

const test = testWithNodes(1);

test('a missing drop folder is created, with a private .dropmesh', async ({ site }) => {
  rmSync(site.folder, { recursive: true });
  expect(await site.once()).toBe(0);
  expect(statSync(site.path('.dropmesh')).mode & 0o777).toBe(0o700);
});

test('case 16: a second watcher refuses and names the first; a killed one blocks nobody', async ({ site }) => {
  const first = site.watch();
  await first.says(/watching/);
  const second = site.watch({ name: 'second' });
  expect(await second.exited).toBe(1);
  expect(second.output).toMatch(new RegExp(`in use by watcher ${site.name} .*process ${first.child.pid}`));
  site.drop('a', 'by the first');
  await site.drained();

  await first.kill();
  site.drop('b', 'by its successor');
  expect(await site.once()).toBe(0);
  expect((await site.stored()).map(([name]) => name)).toEqual(['a', 'b']);
});

test('a vanished .dropmesh is an error, and nothing is touched until it is back', async ({ site }) => {
  const watcher = site.watch({ rescan: '100ms' });
  await site.reports(({ safeToWipe }) => safeToWipe === 'yes');
  renameSync(site.path('.dropmesh'), `${site.folder}.away`);
  site.drop('f', 'bytes');
  expect(await site.reports(({ error }) => /has vanished/.test(error))).toMatchObject({ safeToWipe: 'no' });
  await watcher.says(/"level":50.*has vanished/);
  expect([readdirSync(site.folder), await site.files()]).toEqual([['f'], []]);

  renameSync(`${site.folder}.away`, site.path('.dropmesh'));
  await site.drained();
  expect(await site.stored()).toEqual([['f', 'bytes']]);
});

test('a .dropmesh that is a link stops the start', async ({ site }) => {
  const outside = site.mesh.folder();
  symlinkSync(outside, site.path('.dropmesh'));
  site.drop('f', 'bytes');
  const watcher = site.watch({ once: true });
  expect(await watcher.exited).toBe(1);
  expect(watcher.output).toMatch(/is a link/);
  expect([site.sources, readdirSync(outside)]).toEqual([['f'], []]);
});

test('a newer state format stops the start, and is left as it is', async ({ site }) => {
  const state = '{"version":2}\nsomething else\n';
  mkdirSync(site.path('.dropmesh'));
  writeFileSync(site.path('.dropmesh/state.jsonl'), state);
  site.drop('f', 'bytes');
  const watcher = site.watch();
  expect(await watcher.exited).toBe(1);
  expect(watcher.output).toMatch(/has format 2.*upgrade dropmesh/);
  expect([site.sources, site.state]).toEqual([['f'], state]);
});

test('a torn last line of the state loses nothing before or after it', async ({ site }) => {
  site.drop('a', 'before');
  await site.once({ keep: true });
  appendFileSync(site.path('.dropmesh/state.jsonl'), '["drop:torn",{"produ');
  site.drop('b', 'after');
  await site.once({ keep: true });
  expect(await site.once()).toBe(0);
  expect((await site.stored()).map(([name]) => name)).toEqual(['a', 'b']);
});

test('a held original that the state does not know is sent as recovered/', async ({ site }) => {
  site.drop('.dropmesh/held/orphan', 'bytes');
  expect(await site.once()).toBe(0);
  expect([await site.stored(), site.held]).toEqual([[['recovered/orphan', 'bytes']], []]);
});

test('timestamps keep rising when the clock has gone back', async ({ site }) => {
  const newest = Date.now() + 3_600_000;
  site.drop('.dropmesh/state.jsonl', `{"version":1}\n["newest",${newest}]\n`);
  site.watch();
  for (const text of ['first', 'second']) {
    site.drop('f', text);
    await site.drained();
  }
  expect((await site.files()).map(({ timestamp }) => new Date(timestamp) - newest)).toEqual([1, 2]);
});
