import { expect, inject, onTestFinished, test } from 'vitest';
import { encodeBatch } from '../../../shared/protocol/batch.ts';
import { run, textFile, treeOf, workFolder } from '../../cli/support.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { until } from '../../support/wait.ts';

test('10,000 files are deleted and restored, each step with another node down, and every node has the same tree', async () => {
  const mesh = await Mesh.start([1, 2, 3].map(() => freshDatabase(inject('mongoUri'))));
  onTestFinished(() => mesh.close());
  const [a, , c] = mesh.nodes;
  const names = Array.from({ length: 10_000 }, (_, i) => `runs/${i % 50}/${i}`);
  for (let i = 0; i < names.length; i += 500) {
    const body = Buffer.concat(encodeBatch(names.slice(i, i + 500).map((name) => textFile(name).whole())));
    await a.json('/ingest?copies=3', { method: 'POST', body });
  }
  const describe = async (node) =>
    (await node.files())
      .map(({ filename, timestamp, mtime, sha256 }) => `${filename} ${timestamp} ${mtime} ${sha256}`)
      .sort();
  const before = await describe(a);

  await c.process.stop();
  expect((await run(a, ['rm', '--prefix', 'runs/', '--yes'])).code).toBe(0);
  await a.process.stop();
  // It is asked before it has heard of the deletions.
  await c.start();
  expect(await run(c, ['restore', '--prefix', 'runs/'])).toMatchObject({ code: 0 });
  await a.start();
  await mesh.converge(names.length);

  const restored = (await c.files()).map(({ id, restoredFrom }) => `${id} ${restoredFrom}`).sort();
  for (const node of mesh.nodes) {
    await until(`node ${node.name} has heard of every restore`, async () => {
      await Promise.all(mesh.nodes.map((one) => one.tick()));
      return (await node.status()).trash.files === 0 && !(await node.status()).behind;
    });
    expect(await describe(node)).toEqual(before);
    expect((await node.files()).map(({ id, restoredFrom }) => `${id} ${restoredFrom}`).sort()).toEqual(restored);
    const out = workFolder();
    expect((await run(node, ['get', '--prefix', 'runs/', '--scope', 'node', '--out', out])).code).toBe(0);
    expect(treeOf(out)).toEqual(Object.fromEntries(names.map((name) => [name, name])));
  }
});
