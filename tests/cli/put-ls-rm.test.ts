import { appendFileSync, statSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { MiB } from '../../shared/base/limits.ts';
import { dropFile } from '../support/files.ts';
import { stall, useNodes } from '../support/in-process.ts';
import { run, runJson, start, textFile, treeOf, workFolder } from './support.ts';

const [a, b] = useNodes('a', 'b');
const namesOn = async (node) => (await node.files()).map(({ filename }) => filename).sort();

test('a folder that is put comes back identical, from another node', async () => {
  const cwd = workFolder();
  const tree = { empty: '', 'sub/a b+ü%20.txt': 'text', '-h': 'x'.repeat(MiB + 1) };
  for (const [name, content] of Object.entries(tree)) dropFile(join(cwd, 'runs'), name, content);
  utimesSync(join(cwd, 'runs/empty'), 0, 1_600_000_000.123);
  const put = ['put', 'runs/', '--producer', 'p1', '--prefix', '2026/', '--timestamp', '2026-01-31T12:00:00Z'];
  const { code, json } = await runJson(a, put, { cwd });
  expect(code).toBe(0);
  expect(json).toMatchObject(Array(3).fill({ result: 'stored', producer: 'p1', heldBy: ['a', 'b'] }));
  expect((await run(b, put, { cwd })).code).toBe(0);
  expect(await b.files()).toHaveLength(3);

  await run(b, ['get', '--prefix', '2026/', '--out', 'back'], { cwd });
  expect(treeOf(join(cwd, 'back/2026/runs'))).toEqual(tree);
  expect(Math.floor(statSync(join(cwd, 'back/2026/runs/empty')).mtimeMs)).toBe(1_600_000_000_123);
  expect(treeOf(join(cwd, 'runs'))).toEqual(tree);
});

test('put names each thing that it leaves out, and sends the rest', async () => {
  const cwd = workFolder();
  for (const folder of ['x', 'y']) dropFile(join(cwd, folder), 'same', folder);
  symlinkSync('same', join(cwd, 'x/link'));
  const { code, err } = await run(a, ['put', 'x/.', 'y/same', 'absent'], { cwd });
  expect(err).toMatch(/x\/link: .*link\n.*y\/same: .*x\/same.*\n.*absent: .*no such file.*\n.*3 of 4 failed/);
  expect([code, await namesOn(a)]).toEqual([1, ['same']]);
});

test('put reads standard input, and sends it again after a cut', async () => {
  let cuts = 1;
  a.gate = (path) => {
    a.down = path === '/files' && cuts-- > 0;
  };
  const { json } = await runJson(a, ['put', '-', '--filename', 'piped'], { input: 'through a pipe' });
  expect(String(await b.content(json[0].id))).toBe('through a pipe');
  expect(a.calls.filter((path) => path === '/files')).toHaveLength(2);
});

test('put fails for a file that changes on its way, or lacks its copies', async () => {
  const path = dropFile(join(workFolder(), 'd'), 'f', Buffer.alloc(24 * MiB));
  const stalled = stall(a);
  const put = run(a, ['put', path]);
  await stalled.reached;
  appendFileSync(path, 'more');
  stalled.release();
  expect(await put).toMatchObject({ code: 1, err: expect.stringContaining('changed') });
  expect(await a.files()).toEqual([]);
  b.down = true;
  expect(await run(a, ['put', path])).toMatchObject({
    code: 1,
    out: '',
    err: expect.stringContaining('1 of 2 copies'),
  });
});

test('ls filters, shows control characters as escapes, and minds no closed pipe', async () => {
  const odd = 'd/\x1b[2J\n\x9b\u202e';
  await a.store([textFile(odd), textFile('d/other', 'x', { producer: 'p2' }), textFile('e')]);
  const { out } = await run(a, ['ls', 'd/', '--producer', 'p1']);
  expect(out).toMatch(/^[0-9a-f]{32} .* p1 {2}d\/\\u001b\[2J\\u000a\\u009b\\u202e\n$/);
  expect((await runJson(a, ['ls', '--search', '[2j'])).json).toMatchObject([{ filename: odd }]);
  expect((await runJson(a, ['ls', '--limit', 2])).json).toHaveLength(2);
  const ls = start(a, ['ls']);
  ls.child.stdout.destroy();
  expect([await ls.exited, ls.output]).toEqual([0, '']);
});

test('rm takes a name only if it is one file, or if told which', async () => {
  const versions = [1, 2].map((timestamp) => textFile('f', 'x', { timestamp }));
  const theirs = textFile('f', 'x', { producer: 'p2' });
  await a.store([...versions, theirs, textFile('single')], 2);
  expect((await run(a, ['rm', 'f', '--all-versions'])).err).toContain('--producer');
  expect((await run(a, ['rm', ''])).code).toBe(2);
  const refused = await run(a, ['rm', 'f', 'single', theirs.id, '--producer', 'p1']);
  expect(refused).toMatchObject({ code: 1, err: expect.stringContaining('2 versions') });
  expect(await namesOn(b)).toEqual(['f', 'f', 'f']);
  expect((await run(a, ['rm', 'f', '--producer', 'p1', '--all-versions'])).code).toBe(0);
  expect(await b.files()).toMatchObject([{ id: theirs.id }]);
  b.down = true;
  expect(await runJson(a, ['rm', theirs.id])).toMatchObject({ code: 0, json: [{ result: 'deleting' }] });
});

test('rm --prefix deletes nothing where it cannot ask, or on a dry run', async () => {
  await a.store([textFile('d/1'), textFile('d/2'), textFile('e')]);
  const [unasked, dry] = await Promise.all([
    run(a, ['rm', '--prefix', 'd/']),
    run(a, ['rm', '--prefix', 'd/', '--dry-run', '--yes']),
  ]);
  expect([unasked.code, dry.out.match(/would delete/g).length]).toEqual([2, 2]);
  expect(await namesOn(a)).toHaveLength(3);
});
