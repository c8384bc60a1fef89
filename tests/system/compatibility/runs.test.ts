import { join } from 'node:path';
import { beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { run, treeOf } from '../../cli/support.ts';
import { runsOn, writeTree } from '../../runs/support.ts';
import { sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { until } from '../../support/wait.ts';
import { buildRelease, releases } from './release.ts';

describe.each(releases)('runs beside nodes of %s', (commit) => {
  let old: string;
  beforeAll(() => {
    old = buildRelease(commit);
  });
  const tree = { 'r/a': 'one', 'r/b': 'two', 'r/DONE': '' };

  async function start(releases) {
    const mesh = await Mesh.start(
      [1, 2, 3].map(() => freshDatabase(inject('mongoUri'))),
      { releases },
    );
    onTestFinished(() => mesh.close());
    const folder = mesh.folder();
    writeTree(folder, tree);
    return { mesh, folder };
  }

  test('an old node has the files and never the list, which it gets once it is upgraded', async () => {
    const { mesh, folder } = await start({ b: old });
    const [a, b, c] = mesh.nodes;
    expect(await mesh.watch(folder, { marker: 'DONE', once: true }).exited).toBe(0);
    for (let round = 0; round < 3; round++) await mesh.converge(3);
    expect(await runsOn(c)).toMatchObject([{ name: 'r', state: 'complete' }]);
    expect([(await b.json('/changes')).changes.length, await b.files({ state: 'receiving' })]).toEqual([3, []]);
    expect(await a.tick()).toMatchObject({ sent: 0, swept: 0, failing: [] });
    expect((await a.status()).findings.filter(({ level }) => level === 'problem')).toEqual([]);
    expect(await run(b, ['runs'])).toMatchObject({ code: 1, err: expect.stringContaining('older release') });

    await b.restart();
    await until(
      'it has the list',
      async () => (await mesh.converge(3)) && (await b.json('/changes/runs')).changes.length,
    );
    await Promise.all([a.process.stop(), c.process.stop()]);
    const out = mesh.folder();
    expect((await run(b, ['get', '--run', 'r', '--out', out])).code).toBe(0);
    expect(treeOf(out)).toEqual(tree);
  });

  test('with too few new nodes the files leave, the cause is named, and the list follows the upgrade', async () => {
    const { mesh, folder } = await start({ b: old, c: old });
    const [a, b] = mesh.nodes;
    const put = await run(a, ['put', join(folder, 'r'), '--marker', 'DONE', '--producer', 'other']);
    expect(put).toMatchObject({ code: 1, err: expect.stringContaining('upgrade b, c') });
    const watcher = mesh.watch(folder, { marker: 'DONE', once: true });
    expect([await watcher.exited, sourcesIn(folder), await runsOn(a)]).toEqual([0, [], []]);
    expect(watcher.output).toMatch(/r: its files are stored, but not its list: .*upgrade/);
    await b.restart();
    await mesh.converge(6);
    expect(await mesh.watch(folder, { marker: 'DONE', once: true }).exited).toBe(0);
    expect(await runsOn(a)).toMatchObject([{ producer: 'p1', files: 3, state: 'complete' }]);
  });
});
