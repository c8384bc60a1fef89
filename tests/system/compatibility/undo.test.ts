import { beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { apiOf, clientOf, token } from '../../access/support.ts';
import { run, runJson } from '../../cli/support.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { randomFile, send } from '../../support/requests.ts';
import { until } from '../../support/wait.ts';
import { buildRelease, releases } from './release.ts';

describe.each(releases)('with a node of %s', (commit) => {
  let old: string;
  beforeAll(() => {
    old = buildRelease(commit);
  });
  const env = { DROPMESH_TOKEN: token };

  /** Nodes a and b are new, and c is old. */
  async function start(...files) {
    const uris = [1, 2, 3].map(() => freshDatabase(inject('mongoUri')));
    const mesh = await Mesh.start(uris, { env, releases: { c: old } });
    onTestFinished(() => mesh.close());
    for (const file of files) await send(mesh.nodes[0], file);
    await mesh.converge(files.length);
    return mesh;
  }

  test('a deletion through either release is undone on all, and rm says what the old node will not do', async () => {
    const files = ['d/1', 'd/2', 'd/3'].map((name) => randomFile(name, 2, 30_000));
    const mesh = await start(...files);
    const [a, b, c] = mesh.nodes;
    expect((await run(a, ['rm', 'd/1'], { env })).err).toMatch(/can undo this until[\s\S]*without a trash runs on c/);
    expect((await run(c, ['rm', 'd/2'], { env })).err).toContain('an older release');
    expect((await run(b, ['rm', 'd/3'], { env, release: old })).code).toBe(0);
    await mesh.converge(0);
    expect(await run(c, ['restore', files[0].id], { env })).toMatchObject({
      code: 3,
      err: expect.stringContaining('older release'),
    });
    expect((await run(b, ['restore', '--prefix', 'd/'], { env })).code).toBe(0);
    await mesh.converge(3);
    for (const node of mesh.nodes) {
      for (const { id, filename } of await node.files())
        expect(await node.content(id)).toEqual(files.find(({ part }) => part.head.filename === filename).bytes);
    }
    for (let round = 0; round < 2; round++) for (const node of mesh.nodes) await node.tick();
    for (const node of mesh.nodes) expect(await node.tick()).toMatchObject({ swept: 0, failing: [] });
    expect(await run(c, ['rm', 'd/1', '--purge'], { env })).toMatchObject({
      code: 1,
      err: expect.stringContaining('not purged'),
    });

    await c.restart();
    await mesh.converge(2);
    await c.tick();
    expect((await c.files()).map(({ restoredFrom }) => restoredFrom).sort()).toEqual([files[1].id, files[2].id].sort());
  });

  test('key add and audit name the old node, its files stay out of a scope, and it gets the keys with its upgrade', async () => {
    const mesh = await start(randomFile('f'));
    const [a, , c] = mesh.nodes;
    const { out, err } = await run(a, ['key', 'add', 'lab', '--can', 'read', '--producer', 'p2'], { env });
    expect(err).toContain('an older release runs on c, which refuses every key');
    expect((await run(a, ['audit'], { env })).err).toContain('an older release runs on c');
    const secret = out.trim();
    await send(c, randomFile('only-there'));
    expect((await clientOf(a, secret).list({ scope: 'mesh' })).files).toEqual([]);
    expect((await apiOf(c, secret).request('/files')).status).toBe(401);
    await c.restart();
    // No tick runs. It asks its peers itself, but waits only briefly for them, and asks again some seconds later.
    await until('c honours the key', async () => (await apiOf(c, secret).request('/files')).status === 200);
  });

  test("verify reads the old node's bytes too", async () => {
    const file = randomFile('f', 3, 30_000);
    const [a, , c] = (await start(file)).nodes;
    expect((await run(a, ['verify', 'f'], { env })).code).toBe(0);
    await c.withStore((db) => flipStoredBit(db, file.id, 2));
    const { code, json } = await runJson(a, ['verify', 'f'], { env });
    expect([code, json[0].nodes.map(({ found }) => found)]).toEqual([1, ['intact', 'intact', 'damaged']]);
  });
});
