import { randomBytes } from 'node:crypto';
import { chmodSync, chownSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { KiB, MiB } from '../../shared/base/limits.ts';
import { Draft } from '../../shared/disk/durable.ts';
import { draftPathOf } from '../../shared/disk/safe-paths.ts';
import { run, treeOf, workFolder } from '../cli/support.ts';
import { store } from '../names/support.ts';
import { makeRun } from '../runs/support.ts';
import { useNodes } from '../support/in-process.ts';
import { runTask } from '../tasks/support.ts';

const [a] = useNodes('a');

async function exportTo(out, params = {}) {
  await a.configure({ tasks: { folders: { out } } });
  const { errors, notes } = await runTask(a, 'export', params);
  expect(errors).toEqual({});
  return notes.join('\n');
}

async function getTo(out) {
  const { code, err } = await run(a, ['get', '--prefix=', '--force', '-o', `${out}/p1/`]);
  expect([code, err]).toEqual([0, err]);
  return err;
}

describe.each([
  ['get', getTo],
  ['export', exportTo],
])('%s', (_name, writeTo) => {
  test('a replaced file keeps its mode and its owner', async () => {
    const out = workFolder();
    const path = join(out, 'p1/x');
    const owner = process.getuid() === 0 ? [1234, 2345] : [process.getuid(), process.getgid()];
    await store(a, 'x', 'old');
    await writeTo(out);
    for (const mode of [0o640, 0o400]) {
      chownSync(path, ...owner);
      chmodSync(path, mode);
      await store(a, 'x', `new ${mode}`);
      await writeTo(out);
      const stats = statSync(path);
      expect([readFileSync(path, 'utf8'), stats.mode & 0o777, stats.uid, stats.gid]).toEqual([
        `new ${mode}`,
        mode,
        ...owner,
      ]);
    }
  });

  test('long runs of zeros become holes', async () => {
    const out = workFolder();
    const mixed = Buffer.concat([
      Buffer.alloc(MiB + 7),
      randomBytes(100),
      Buffer.alloc(17 * MiB),
      randomBytes(1),
      Buffer.alloc(MiB),
    ]);
    const files = { hole: Buffer.alloc(32 * MiB), mixed, short: Buffer.alloc(3) };
    for (const [name, bytes] of Object.entries(files)) await store(a, name, bytes);
    await writeTo(out);
    for (const [name, bytes] of Object.entries(files)) {
      expect(readFileSync(join(out, 'p1', name)).equals(bytes)).toBe(true);
      expect(statSync(join(out, 'p1', name)).blocks * 512).toBeLessThan(256 * KiB);
    }
  });

  test('of a file and a folder with one name, the newer is written and the other is named', async () => {
    const out = workFolder();
    const fresh = async () => {
      const other = workFolder();
      return [await writeTo(other), treeOf(join(other, 'p1'))];
    };
    await store(a, 'd/results', 'first');
    await writeTo(out);
    await store(a, 'd/results/deep/x', 'second');
    expect(await fresh()).toEqual([
      expect.stringMatching(/left out:? the file (p1\/)?d\/results, since a newer folder/i),
      { 'd/results/deep/x': 'second' },
    ]);
    expect(await writeTo(out)).toMatch(/is now .*results~/);
    await store(a, 'd/results', 'third');
    expect(await fresh()).toEqual([
      expect.stringMatching(/left out:? the folder (p1\/)?d\/results, since a newer file/i),
      { 'd/results': 'third' },
    ]);
    await writeTo(out);
    const tree = treeOf(join(out, 'p1'));
    expect([tree['d/results'], Object.values(tree).sort()]).toEqual(['third', ['first', 'second', 'third']]);
  });
});

test("a run's next version may have a folder where the last had a file", async () => {
  const out = workFolder();
  await makeRun(a, 'r', { results: 'file', DONE: '1' });
  await exportTo(out, { runs: true });
  await makeRun(a, 'r', { 'results/x': 'inside', DONE: '2' });
  await exportTo(out, { runs: true });
  expect(treeOf(join(out, 'p1/r'))).toMatchObject({ 'results/x': 'inside', DONE: '2' });
});

test("a run's own folder may have been a file", async () => {
  const out = workFolder();
  await store(a, 'r', 'file', { timestamp: 1000 });
  await exportTo(out);
  await makeRun(a, 'r', { x: 'inside', DONE: '' }, { folders: ['empty'] });
  expect(await exportTo(out, { runs: true })).toContain('The older file p1/r is now');
  expect(treeOf(join(out, 'p1/r'))).toMatchObject({ x: 'inside', DONE: '' });
});

test('a local file is set aside under its portable name', async () => {
  const out = workFolder();
  const get = () => run(a, ['get', '--prefix=', '--force', '--portable-names', '-o', out]);
  await store(a, '..\\a:b', 'file', { timestamp: 1000 });
  await get();
  await store(a, '..\\a:b/x', 'inside', { timestamp: 2000 });
  expect((await get()).code).toBe(0);
  expect(treeOf(out)).toMatchObject({ '..%5Ca%3Ab/x': 'inside' });
});

test('zeros replace what an earlier attempt has left, and a draft is as private as the file that it replaces', async () => {
  const path = join(workFolder(), 'x');
  writeFileSync(path, 'private', { mode: 0o600 });
  writeFileSync(draftPathOf('id', path), Buffer.alloc(100 * KiB, 1));
  const draft = await Draft.open('id', path, Infinity);
  expect(statSync(draft.path).mode & 0o777).toBe(0o600);
  await draft.write(Buffer.alloc(MiB), 0);
  await draft.sync().finally(() => draft.close());
  expect(readFileSync(draft.path).equals(Buffer.alloc(MiB))).toBe(true);
});

test('--portable-names gives a disk for Windows the names that it can hold', async () => {
  const out = workFolder();
  const { id } = await makeRun(a, 'r', { '12:30.csv': 'x', DONE: '' }, { folders: ['aux'] });
  const { code, err } = await run(a, ['get', '--run', id, '--portable-names', '-o', out]);
  expect([code, err, treeOf(out)]).toEqual([
    0,
    expect.stringContaining('r/12:30.csv: its name'),
    { 'r/12%3A30.csv': 'x', 'r/DONE': '' },
  ]);
  expect(statSync(join(out, 'r/_aux')).isDirectory()).toBe(true);
});
