import { randomBytes } from 'node:crypto';
import { expect } from 'vitest';
import { reservePort } from '../../support/ports.ts';
import { until } from '../../support/wait.ts';
import { databases, indexesOf, testWithNodes, upTo } from '../site.ts';

const test = testWithNodes(3);

test('case 6: two nodes on one database, or two URLs of one node, count as one copy', async ({ site }) => {
  const [uri] = databases(1);
  const mesh = await site.ownMesh([uri, uri]);
  site.drop('f', 'bytes');
  const watcher = site.watch({ copies: 2 });
  await site.reportsProblem('f', 'stuck', /only 1 of 2 copies.*same store/);
  await watcher.stop();

  await mesh.nodes[1].process.kill();
  const aliases = [await site.tap(), await site.tap()];
  site.watch({ copies: 2, nodes: aliases.map(({ url }) => url) });
  await until('both URLs have answered twice', () => aliases.every(({ batches }) => batches.length > 1));
  await site.reportsProblem('f', 'stuck', /only 1 of 2 copies: b: /);
  expect([site.sources, site.held]).toEqual([['f'], []]);
});

test('a source leaves once a majority holds it, with no tick', async ({ site }) => {
  site.drop('f', 'bytes');
  expect(await site.once()).toBe(0);
  const lists = await Promise.all(site.mesh.nodes.map((node) => site.files({}, node)));
  expect([lists.flat().length, site.sources, site.held]).toEqual([2, [], []]);
});

test('a smaller mesh never lowers the majority, across restarts; --copies does', async ({ site }) => {
  site.drop('first', 'bytes');
  expect(await site.once()).toBe(0);
  await site.ownMesh(databases(1));
  site.drop('second', 'bytes');
  const watcher = site.watch();
  await site.reportsProblem('second', 'stuck', /only 1 of 2 copies: the mesh has 1 node/);
  await watcher.stop();
  expect(site.sources).toEqual(['second']);
  expect(await site.once({ copies: 1 })).toBe(0);
  expect(site.sources).toEqual([]);
});

test('files are spread over the nodes, and each stays with one', async ({ site }) => {
  for (const i of upTo(6)) site.drop(`f${i}`, randomBytes(4096));
  const taps = await Promise.all(site.mesh.nodes.map((node) => site.tap(node)));
  expect(await site.once({ nodes: taps.map(({ url }) => url), 'fragment-size': '1KiB', pass: 2 })).toBe(0);
  const filesOf = ({ batches }) => new Set(batches.flat().map(({ id }) => id)).size;
  expect(taps.map(filesOf)).toEqual([2, 2, 2]);
});

test('a file moves on from a node that is down, and from one that fails in mid-file', async ({ site }) => {
  const bytes = randomBytes(40 * 1024);
  site.drop('f', bytes);
  const [failing, last] = [await site.tap(), site.mesh.nodes[2]];
  failing.onBatch = ([part], forward) => (indexesOf(part)[0] < 10 ? forward() : undefined);
  const nodes = [`http://127.0.0.1:${await reservePort()}`, failing.url, last.url];
  expect(await site.once({ nodes, 'fragment-size': '1KiB', pass: 2 })).toBe(0);
  expect(failing.indexes.length).toBeGreaterThan(0);
  expect(await site.stored('hex', last)).toEqual([['f', bytes.toString('hex')]]);
  expect([site.sources, site.held]).toEqual([[], []]);
});

test('with no node to reach, sources stay until one answers', async ({ site }) => {
  site.drop('f', 'bytes');
  const tap = await site.tap();
  let cuts = 0;
  tap.onBatch = (_parts, forward) => (++cuts > 3 ? forward() : undefined);
  const watcher = site.watch({ nodes: tap.url });
  await site.drained();
  expect(await site.stored()).toEqual([['f', 'bytes']]);
  expect(watcher.output).toMatch(/cannot reach.*answers again/s);
});

const forgeries = {
  'names one store twice': (receipt) => receipt.stores.fill(receipt.stores[0]),
  'is for other bytes': (receipt) => Object.assign(receipt, { sha256: '0'.repeat(64) }),
};

for (const [fault, forge] of Object.entries(forgeries)) {
  test(`a receipt that ${fault} releases nothing`, async ({ site }) => {
    site.drop('f', 'bytes');
    const tap = await site.tap();
    tap.onBatch = async (_parts, forward) => {
      const reply = JSON.parse((await forward()).body);
      forge(reply.files[0].receipt);
      return { status: 200, body: JSON.stringify(reply) };
    };
    site.watch({ nodes: tap.url });
    await site.reportsProblem('f', 'stuck', /receipt that is not enough/);
    expect(site.sources).toEqual(['f']);
  });
}
