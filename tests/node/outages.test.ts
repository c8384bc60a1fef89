import { randomBytes } from 'node:crypto';
import { afterAll, afterEach, beforeAll, expect, inject, onTestFinished, test } from 'vitest';
import { MiB } from '../../shared/base/limits.ts';
import { dropFile, heldIn, sourcesIn } from '../support/files.ts';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { randomFile, send } from '../support/requests.ts';
import { until } from '../support/wait.ts';

let mesh: Mesh;
beforeAll(async () => {
  mesh = await Mesh.start([1, 2, 3].map(() => freshDatabase(inject('mongoUri'))));
});
afterEach(() => Promise.all(mesh.nodes.map((node) => (node.process.alive ? node.process.thaw() : node.start()))));
afterAll(() => mesh.close());

function watchNewFolder(name) {
  const folder = mesh.folder();
  const watcher = mesh.watch(folder, { name });
  onTestFinished(() => watcher.kill());
  return { folder, emptied: () => until('the sources are gone', () => isEmpty(folder)) };
}

const isEmpty = (folder) => sourcesIn(folder).length + heldIn(folder).length === 0;

// First, while no peer has failed: a node tries failing peers last, and would pass the frozen one over.
test('a frozen peer does not block a receipt', async () => {
  const [a, b] = mesh.nodes;
  b.process.freeze();
  const { receipt } = await send(a, randomFile('past a frozen peer'), '/ingest');
  expect(receipt.stores.map((store) => store.node)).toEqual(['a', 'c']);
  expect((await a.status()).peers[0]).toMatchObject({ name: 'b', healthy: false });
});

test('with one node down files leave the folder, and that node catches up by ticks alone', async () => {
  const [a, b, c] = mesh.nodes;
  await a.process.kill();
  const { folder, emptied } = watchNewFolder('one-down');
  const dropped = { 'large.bin': randomBytes(9 * MiB), 'sub/small.bin': randomBytes(10) };
  for (const [filename, bytes] of Object.entries(dropped)) dropFile(folder, filename, bytes);
  await emptied();

  await a.start();
  expect(await a.files({ producer: 'one-down' })).toEqual([]);
  await mesh.converge((await c.files()).length);
  await Promise.all([b.process.kill(), c.process.kill()]);
  const files = await a.files({ producer: 'one-down' });
  expect(files).toHaveLength(2);
  for (const { id, filename } of files) expect((await a.content(id)).equals(dropped[filename])).toBe(true);
});

test('nothing is lost: with two nodes down sources stay, until a second node is back', async () => {
  const [a, b, c] = mesh.nodes;
  await Promise.all([b.process.kill(), c.process.kill()]);
  const folder = mesh.folder();
  dropFile(folder, 'only copy.txt', 'precious');
  const once = mesh.watch(folder, { name: 'two-down', once: true });
  expect(await once.exited).toBe(1);
  expect(once.output).toContain('only 1 of 2 copies');
  expect(await a.files({ producer: 'two-down' })).toHaveLength(1);
  expect(sourcesIn(folder)).toEqual(['only copy.txt']);

  mesh.watch(folder, { name: 'two-down' });
  await c.start();
  await until('the source is gone', () => isEmpty(folder));
  expect(await c.files({ producer: 'two-down' })).toHaveLength(1);
});
