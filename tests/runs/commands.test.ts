import { mkdirSync, readdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { run, runJson, treeOf, workFolder } from '../cli/support.ts';
import { tickUntil, useNodes } from '../support/in-process.ts';
import { checkSums, clientOf, makeRun, runsOn, writeTree } from './support.ts';

const [a, b] = useNodes('a', 'b');
const tree = { 'a b.txt': 'one', 'deep/back\\slash\nline': 'two', '-': 'dash', DONE: '' };
let cwd: string;
beforeEach(async () => {
  cwd = workFolder();
  for (const node of [a, b]) await node.configure({ trashMs: 3_600_000 });
});
const put = (...args) => runJson(a, ['put', '--producer', 'p1', '--marker', 'DONE', ...args], { cwd });

test('put makes a run with the marker last, and get --run gives exactly that back', async () => {
  writeTree(join(cwd, 'r1'), tree);
  mkdirSync(join(cwd, 'r1/empty/inner'), { recursive: true });
  await clientOf(a).put('x', { producer: 'p1', filename: 'r1/stranger' });
  const { code, json } = await put('r1/');
  expect([code, ...json.slice(-2)]).toMatchObject([
    0,
    { filename: 'r1/DONE' },
    { result: 'closed', run: { files: 4 } },
  ]);
  const { id } = json.at(-1);
  expect((await run(b, ['runs'])).out).toMatch(new RegExp(`^${id} +complete +4 +10 B .* p1 +r1\n$`));

  for (const name of ['r1/', id]) {
    const out = workFolder();
    const got = await runJson(b, ['get', '--run', name, '--out', out]);
    expect([got.code, got.json.at(-1).filename]).toEqual([0, 'r1/DONE']);
    expect(treeOf(join(out, 'r1'))).toEqual(tree);
    expect(readdirSync(join(out, 'r1/empty'))).toEqual(['inner']);
    checkSums(join(out, 'r1'), await clientOf(b).runChecksums(id));
  }
});

test('put again stores nothing twice, and a change makes the next version', async () => {
  writeTree(join(cwd, 'r1'), tree);
  const first = await put('r1');
  const again = await put('r1');
  expect(again.json.map(({ sent, result }) => sent ?? result)).toEqual([...Array(4).fill('none'), 'closed']);
  expect([again.json.at(-1).id, (await a.files()).length]).toEqual([first.json.at(-1).id, 4]);
  writeTree(join(cwd, 'r1'), { 'a b.txt': 'ONE' });
  await put('r1');
  expect([(await runsOn(a)).length, (await a.files()).length]).toEqual([2, 5]);
});

test.each([
  ['a leftover', (r) => writeTree(r, { DONE: '', 'x.tmp': '' }), /r1\/x.tmp has a temporary name/],
  ['a link', (r) => [writeTree(r, { DONE: '' }), symlinkSync('data', join(r, 'link'))], /r1\/link cannot be sent/],
  ['a marker too deep', (r) => writeTree(r, { 'sub/DONE': '' }), /r1\/sub\/DONE is too deep.*--run-depth 2/],
  ['no marker', () => undefined, /its folder has no DONE yet/],
])('put says why a run cannot finish: %s', async (_, spoil, cause) => {
  writeTree(join(cwd, 'r1'), { data: 'x' });
  spoil(join(cwd, 'r1'));
  expect(await put('r1')).toMatchObject({ code: 1, err: expect.stringMatching(cause) });
  expect([await runsOn(a), await a.files()]).toEqual([[], []]);
});

test('put takes a folder of runs, a prefix, globs and a depth', async () => {
  writeTree(join(cwd, 'data'), {
    'm1/r1/x': 'x',
    'm1/r1/a.end': '',
    'm1/r1/DONE': '',
    'm2/r2/b.end': '',
    'm2/log': 'l',
  });
  expect((await put('data/.', '--marker', '*.end', '--run-depth', '2', '--prefix', '2026/')).code).toBe(0);
  expect((await runsOn(a)).map(({ name, files }) => `${name} ${files}`).sort()).toEqual([
    '2026/m1/r1 3',
    '2026/m2/r2 1',
  ]);
  expect(await put('data/m1/r1/.')).toMatchObject({ code: 1, err: expect.stringContaining('no subfolder has DONE') });
});

test('get --run refuses what is unknown, incomplete or ambiguous, and writes nothing', async () => {
  const { stored } = await makeRun(a, 'r1', tree);
  for (const producer of ['p1', 'p2']) await makeRun(a, 'twin', { DONE: '' }, { producer });
  await clientOf(a).delete(stored['a b.txt'].id);
  for (const [args, code, message] of [
    [['nothing'], 3, 'no run has the name nothing'],
    [['0'.repeat(32)], 3, 'no run has the id'],
    [['r1'], 1, 'the run r1 is incomplete: 1 file deleted: a b.txt'],
    [['twin'], 1, 'choose with --producer'],
    [['r1', '--at', '2999-01-01'], 2, 'must not be in the future'],
    [['r1', '--prefix', 'r'], 2, 'give either'],
  ])
    expect(await run(b, ['get', '--run', ...args], { cwd })).toMatchObject({
      code,
      err: expect.stringContaining(message),
    });
  expect(readdirSync(cwd)).toEqual([]);
});

test('get --run leaves no marker beside half a run, and leaves a whole one alone', async () => {
  await makeRun(a, 'r1', { x: 'one', DONE: '' });
  await run(a, ['get', '--run', 'r1'], { cwd });
  const { ino, ctimeMs } = statSync(join(cwd, 'r1/DONE'));
  await run(a, ['get', '--run', 'r1'], { cwd });
  expect(statSync(join(cwd, 'r1/DONE'))).toMatchObject({ ino, ctimeMs });

  await makeRun(a, 'r1', { y: 'two', z: 'three', DONE: '' });
  writeFileSync(join(cwd, 'r1/z'), 'mine');
  expect(await run(a, ['get', '--run', 'r1'], { cwd })).toMatchObject({
    code: 1,
    err: expect.stringContaining('marker was not saved'),
  });
  expect(treeOf(cwd)).toEqual({ 'r1/x': 'one', 'r1/y': 'two', 'r1/z': 'mine' });
  expect((await run(a, ['get', '--run', 'r1', '--force'], { cwd })).code).toBe(0);
  expect(treeOf(cwd)).toMatchObject({ 'r1/z': 'three', 'r1/DONE': '' });
});

test('rm, restore and verify take a run whole, with all its versions and nothing else', async () => {
  await makeRun(a, 'r1', tree);
  const { id } = await makeRun(a, 'r1', { '-': 'new', DONE: '' });
  const stranger = await clientOf(a).put('x', { producer: 'p1', filename: 'r1/stranger' });
  expect(await run(a, ['rm', '--run', 'r1'])).toMatchObject({
    code: 2,
    err: expect.stringContaining('would delete 6 files'),
  });
  expect((await run(a, ['rm', '--run', 'r1', '--yes'])).code).toBe(0);
  expect([await b.files(), await runsOn(b)]).toMatchObject([[{ id: stranger.id }], []]);
  for (const command of ['get', 'verify'])
    expect(await run(b, [command, '--run', 'r1'], { cwd })).toMatchObject({
      code: 3,
      err: expect.stringContaining('r1 is deleted'),
    });

  const { code, json } = await runJson(b, ['restore', '--run', 'r1']);
  expect([code, json.length, json.at(-1).filename]).toEqual([0, 6, 'r1/DONE']);
  expect(await runsOn(a)).toMatchObject([{ id, state: 'complete' }, { state: 'complete' }]);
  await tickUntil([a, b], () => undefined);
  expect(await runJson(a, ['verify', '--run', id])).toMatchObject({
    code: 0,
    json: Array(4).fill({ result: 'intact' }),
  });
  await run(a, ['get', '--run', id], { cwd });
  expect(treeOf(join(cwd, 'r1'))).toEqual({ ...tree, '-': 'new' });
  expect((await run(a, ['rm', '--run', id, '--yes', '--purge'])).code).toBe(0);
  expect((await run(a, ['restore', '--run', id])).code).toBe(1);
});

test('rm of one version leaves the files that another needs', async () => {
  const first = await makeRun(a, 'r', { x: 'one', shared: 'both', DONE: '' });
  const second = await makeRun(a, 'r', { x: 'two', DONE: '' });
  const { code, err } = await run(a, ['rm', '--run', first.id, '--yes', '--purge']);
  expect([code, err]).toEqual([0, expect.stringContaining(`1 file that version ${second.id} has too`)]);
  expect(await runsOn(a)).toMatchObject([{ id: second.id, state: 'complete' }, { deleted: 2 }]);
  await run(a, ['rm', '--run', second.id, '--yes']);
  expect(await a.files()).toEqual([]);
});
