import { expect, test } from 'vitest';
import { versionedName } from '../../shared/disk/portable-names.ts';
import { run, textFile, treeOf, workFolder } from '../cli/support.ts';
import { useNodes } from '../support/in-process.ts';
import { runTask } from '../tasks/support.ts';
import { clientOf } from './support.ts';

const [a] = useNodes('a');
const day = (n) => Date.UTC(2026, 0, n);

test.each([
  ['a.b/scan.pdf', 'a.b/scan-7.pdf'],
  ['reads.fastq.gz', 'reads-7.fastq.gz'],
  ['v1.2.3.tar.gz', 'v1.2.3-7.tar.gz'],
  ['a.b/README', 'a.b/README-7'],
  ['d/.env', 'd/.env-7'],
  ['Dr. Who\nnotes', 'Dr. Who\nnotes-7'],
])('a version of %j is %j', (name, expected) => expect(versionedName(name, 7)).toBe(expected));

test('get says how many versions it leaves out; it and export give them all the same names, which fit', async () => {
  const long = ['1', '2'].map((end) => `s/${'ü'.repeat(125)}${end}.pdf`);
  await a.store([1, 2, 3].map((n) => textFile('s/scan.pdf', `v${n}`, { timestamp: day(n) })));
  await a.store(long.map((name) => textFile(name)));
  const [newest, all, exported] = [workFolder(), workFolder(), workFolder()];
  expect(await run(a, ['get', '--prefix', 's/', '-o', newest])).toMatchObject({
    code: 0,
    err: expect.stringContaining('left out 2 older versions'),
  });
  expect(await run(a, ['get', '--prefix', 's/', '--all-versions', '-o', all])).toMatchObject({ code: 0, err: '' });
  const tree = treeOf(all);
  expect(Object.values(tree).sort()).toEqual([...long, 'v1', 'v2', 'v3']);
  expect(tree[`s/scan-${day(2)}.pdf`]).toBe('v2');
  expect(Object.keys(tree).filter((name) => !/^s\/[\wü~]+-\d+\.pdf$/.test(name))).toEqual([]);
  await a.configure({ tasks: { folders: { exported } } });
  await runTask(a, 'export', { versions: 'all' });
  expect(treeOf(`${exported}/p1`)).toEqual(tree);
});

test('get --at gives the tree as it was, and fails for what has been deleted since', async () => {
  const files = [
    ['x', 1],
    ['x', 3],
    ['later', 3],
    ['gone', 1],
  ].map(([name, n]) => textFile(name, `${name}${n}`, { timestamp: day(n) }));
  await a.store(files);
  const getAt = async (date, ...args) => {
    const out = workFolder();
    return { ...(await run(a, ['get', ...args, '--at', date, '-o', `${out}/`])), tree: treeOf(out) };
  };
  expect((await getAt('2026-01-02', '--prefix=')).tree).toEqual({ x: 'x1', gone: 'gone1' });
  expect((await getAt('2026-01-02', 'x')).tree).toEqual({ x: 'x1' });
  expect(await getAt('2025-01-01', 'x')).toMatchObject({ code: 3, err: expect.stringContaining('at that time') });
  await clientOf(a).delete(files[3].id);
  expect(await getAt('2026-01-02', '--prefix=')).toMatchObject({
    code: 3,
    err: expect.stringContaining('gone: the file was deleted'),
    tree: { x: 'x1' },
  });
  const now = await getAt(new Date().toISOString(), '--prefix=');
  expect([now.code, now.tree]).toEqual([0, { x: 'x3', later: 'later3' }]);
});
