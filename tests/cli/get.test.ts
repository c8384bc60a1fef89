import { once } from 'node:events';
import { appendFileSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { MiB } from '../../shared/base/limits.ts';
import { sha256 } from '../support/files.ts';
import { useNodes } from '../support/in-process.ts';
import { Sample } from '../support/sample.ts';
import { until } from '../support/wait.ts';
import { badLink, cutAfter, run, runJson, stallAfter, start, textFile, treeOf, workFolder } from './support.ts';

const [a] = useNodes('a');
const big = new Sample({ filename: 'big', sizes: [MiB / 2, MiB / 2] });
const hashAt = (...path) => sha256(readFileSync(join(...path)));

test("a name is its newest version by the producer's clock, and an id is exactly one", async () => {
  const [cwd, old] = [workFolder(), textFile('d/f', 'old', { timestamp: 1 })];
  await a.store(textFile('d/f', 'new', { timestamp: 2 }));
  await a.store(old);
  expect(await run(a, ['get', 'd/f'], { cwd })).toEqual({ code: 0, out: 'saved f\n', err: '' });
  expect(statSync(join(cwd, 'f')).mtime.getTime()).toBe(old.manifest.mtime);
  expect(await run(a, ['get', old.id, '-o', '-'], { cwd })).toEqual({ code: 0, out: 'old', err: '' });
  expect(await run(a, ['get', old.id], { cwd })).toMatchObject({ code: 1, err: expect.stringContaining('--force') });
  expect(treeOf(cwd)).toEqual({ f: 'new' });
  await run(a, ['get', old.id, '--force'], { cwd });
  await a.delete(old.id);
  expect((await run(a, ['get', old.id, 'nothing'], { cwd })).code).toBe(3);
  expect(treeOf(cwd)).toEqual({ f: 'old' });
});

test('a damaged newest version is an error, and never the older one', async () => {
  const damaged = textFile('f', 'new', { timestamp: 2 });
  await a.store([textFile('f', 'old', { timestamp: 1 }), damaged]);
  await a.db.collection('fragments').updateOne({ _id: { $regex: damaged.id } }, { $set: { data: Buffer.from('rot') } });
  await expect(a.content(damaged.id)).rejects.toThrow('damaged');
  const cwd = workFolder();
  expect((await run(a, ['get', 'f'], { cwd })).code).toBe(1);
  expect(treeOf(cwd)).toEqual({});
});

test('a tree stays inside its target, no name overwrites another, and bad names do not stop the rest', async () => {
  const cwd = workFolder();
  const [out, outside] = [join(cwd, 'out'), join(cwd, 'outside')];
  for (const folder of [out, outside, join(out, 'folder')]) mkdirSync(folder);
  writeFileSync(join(outside, 'victim'), 'untouched');
  symlinkSync(outside, join(out, 'link'));
  symlinkSync(join(outside, 'victim'), join(out, 'pointer'));
  const good = ['ok', 'd/e/ü', 'both/below', '..\\back', 'x'.repeat(255), '__proto__/x'];
  const bad = [
    ...['../outside/up', 'd/../../outside/up', join(outside, 'absolute'), 'link/through', 'pointer', 'folder'],
    ...['y'.repeat(256), 'slash/', '.', 'both', 'one/path', 'one//path', 'shared'],
    `.dropmesh-${'0'.repeat(32)}.part`,
  ];
  await a.store([...good, ...bad].map((name) => textFile(name)));
  await a.store([textFile('shared', 'theirs', { producer: 'p2' }), textFile('ok', 'ok', { producer: 'p2' })]);

  const { code, json } = await runJson(a, ['get', '--prefix', '', '--out', 'out', '--force'], { cwd });
  const named = (result) => json.filter((entry) => entry.result === result).map(({ filename }) => filename);
  expect(code).toBe(1);
  expect(named('saved').sort()).toEqual(good.sort());
  expect(named('failed').sort()).toEqual([...bad, 'shared'].sort());
  for (const name of good) expect(readFileSync(join(out, name), 'utf8')).toBe(name);
  expect(treeOf(outside)).toEqual({ victim: 'untouched' });
  expect(readdirSync(cwd).sort()).toEqual(['out', 'outside']);

  expect((await run(a, ['get', 'shared'], { cwd })).err).toMatch(/p1, p2.*--producer/);
  const again = await run(a, ['get', '--prefix', '', '--producer', 'p2', '--out', 'out'], { cwd });
  expect(again.out.split('\n').sort()).toEqual(['', 'saved out/shared', 'unchanged out/ok']);
});

test('a download goes on where each cut left it', async () => {
  await a.store(big);
  const [cwd, link] = [workFolder(), await badLink(a, cutAfter(300_000))];
  expect((await run(link, ['get', 'big', '--retries', 1], { cwd })).code).toBe(0);
  expect(hashAt(cwd, 'big')).toBe(big.sha256);
  expect(link.ranges.length).toBeGreaterThan(1);
});

test.each([
  ['resumes', () => undefined],
  ['starts over if its bytes are wrong', (draft) => appendFileSync(draft, 'wrong')],
])('a killed download leaves nothing under the final name, and the next one %s', async (_, spoil) => {
  await a.store(big);
  const [cwd, link] = [workFolder(), await badLink(a, stallAfter(300_000))];
  const first = start(link, ['get', 'big'], { cwd });
  await until('some bytes are on disk', () => statSync(join(cwd, readdirSync(cwd)[0])).size > 0);
  await first.kill();
  expect(readdirSync(cwd)).toEqual([expect.stringMatching(/\.part$/)]);
  const draft = join(cwd, readdirSync(cwd)[0]);
  spoil(draft);
  const { size } = statSync(draft);
  link.spoil = undefined;
  expect((await run(link, ['get', 'big'], { cwd })).code).toBe(0);
  expect([readdirSync(cwd), hashAt(cwd, 'big'), link.ranges]).toEqual([['big'], big.sha256, [size]]);
});

test('bytes that changed on the way are not kept', async () => {
  await a.store(textFile('f', 'precious'));
  const link = await badLink(a, (chunk) => String(chunk).replace('precious', 'spurious'));
  const cwd = workFolder();
  expect(await run(link, ['get', 'f'], { cwd })).toMatchObject({ code: 1, err: expect.stringContaining('SHA-256') });
  expect(readdirSync(cwd)).toEqual([]);
});

test('a closed pipe ends it quietly', async () => {
  await a.store(big);
  const get = start(a, ['get', 'big', '--out', '-']);
  await once(get.child.stdout, 'data');
  get.child.stdout.destroy();
  expect(await get.exited).toBe(141);
  expect(get.output).not.toContain('EPIPE');
});
