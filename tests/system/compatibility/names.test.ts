import { expect, inject, onTestFinished, test } from 'vitest';
import { clientOf } from '../../access/support.ts';
import { run } from '../../cli/support.ts';
import { store } from '../../names/support.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { buildRelease, releases } from './release.ts';

test.each(releases)(
  'beside nodes of %s, a node says 503 until it knows their files, and then serves them by name',
  async (commit) => {
    const old = buildRelease(commit);
    const mesh = await Mesh.start(
      [1, 2, 3].map(() => freshDatabase(inject('mongoUri'))),
      { releases: { b: old, c: old } },
    );
    onTestFinished(() => mesh.close());
    const [a, b] = mesh.nodes;
    const { id } = await store(b, 'd/f', 'one');
    await a.withStore((db) =>
      Promise.all(['meta', 'leases', 'files', 'fragments'].map((name) => db.collection(name).deleteMany())),
    );
    expect((await a.request('/tree/p1/d/')).status).toBe(503);
    await mesh.converge(1);
    expect(await a.json('/tree/p1/d/')).toMatchObject({ files: [{ id }] });
    expect(await (await fetch((await clientOf(a).share({ file: id })).url)).text()).toBe('one');
    for (const args of [
      ['ls', '--tree'],
      ['share', id],
    ])
      expect(await run(b, args)).toMatchObject({ code: 1, err: expect.stringContaining('older release') });
  },
  300_000,
);
