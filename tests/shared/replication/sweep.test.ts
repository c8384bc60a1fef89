import { describe, expect, test } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { tickUntil, useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
const idsOf = (files) => files.map(({ id }) => id).sort();
const holds = (node, files) => async () => expect(idsOf(await node.files())).toEqual(idsOf(files));
const mixed = () => [
  new Sample({ sizes: [0] }),
  new Sample({ sizes: [20_000, 20_000, 5] }),
  new Sample({ sizes: [3, 9], bare: true }),
];

async function expectServesAlone(node, files) {
  for (const file of files) expect((await node.contentAlone(file.id)).equals(file.bytes)).toBe(true);
}

async function settled(files) {
  await a.store(files, 3);
  for (const node of nodes) await node.tick();
  return files;
}

describe('the mesh converges', () => {
  test.each([
    ['its own ticks', () => [c]],
    ["its peers' ticks", () => [a, b]],
  ])('a wiped node refills by %s alone', async (_name, tickers) => {
    const files = await settled(mixed());
    const { storeId } = await c.status();
    await c.empty();
    await tickUntil(tickers(), holds(c, files));
    expect((await c.status()).storeId).not.toBe(storeId);
    await expectServesAlone(c, files);
  });

  test('a node whose database is dropped under it starts a new store, and refills', async () => {
    const files = await settled(mixed());
    await c.db.dropDatabase();
    await tickUntil(nodes, holds(c, files));
    await expectServesAlone(c, files);
  });

  test('a new node gets more than a page of the catalogue in one tick, and then ticks are idle', async () => {
    await Promise.all([a.configure({ peers: [] }), b.configure({ peers: [a] })]);
    const files = Sample.many(limits.cataloguePage + 50, { sizes: [4] });
    await a.store(files);
    await a.configure({ peers: [b] });
    expect(await b.tick()).toMatchObject({ mended: files.length, more: false });
    await holds(b, files)();
    await tickUntil([a, b], async () => expect((await a.status()).filesShortOfCopies).toBe(0));
    b.calls = [];
    expect(await a.tick()).toMatchObject({ sent: 0, swept: 0, mended: 0 });
    expect(b.calls).toEqual(['/rpc/mesh/greet', '/rpc/mesh/compare', '/status']);
  });

  test('a node restored from an old backup gets later files, and brings no deleted one back', async () => {
    const [deleted, ...kept] = await settled(Sample.many(3));
    const restore = await c.backUp();
    const later = await settled(mixed());
    await a.delete(deleted.id);
    await restore();
    await tickUntil([c, a, b], holds(c, [...kept, ...later]));
    await expectServesAlone(c, later);
    for (const node of nodes) expect((await node.info(deleted.id)).state).toBe('deleted');
  });

  test('when the first node is lost for good before its tick', async () => {
    const files = mixed();
    await a.store(files, 2);
    a.down = true;
    await tickUntil([b, c], holds(c, files));
    await expectServesAlone(c, files);
  });

  test('when no node was given the whole file', async () => {
    const file = new Sample({ sizes: [9, 8, 7], bare: true });
    for (const [i, node] of nodes.entries()) await node.post('/sync-receive?from=old', file.json(i + 1));
    await tickUntil(nodes, () => Promise.all(nodes.map((node) => holds(node, [file])())));
    for (const node of nodes) await expectServesAlone(node, [file]);
  });

  test('on a large upload that has stopped, and fetches nothing of one that may still be running', async () => {
    const file = new Sample({ sizes: Array(40).fill(9), bare: true });
    const send = async (node, ...indexes) => {
      for (const index of indexes) await node.post('/sync-receive?from=old', file.json(index));
    };
    const piecesAfterTick = async () => (await a.tick()) && a.storedPieces();
    await send(b, 1, 2, 3, 4, 5, 6);
    await send(a, 1, 2);
    expect(await piecesAfterTick()).toBe(2);
    await send(a, 3, 4);
    expect(await piecesAfterTick()).toBe(4);
    expect(await piecesAfterTick()).toBe(6);
  });

  test('on a deletion that a node missed, even if the node that took it is gone', async () => {
    const [file] = await settled(Sample.many(1));
    c.down = true;
    await a.delete(file.id);
    [a.down, c.down] = [true, false];
    await tickUntil([c], async () => expect(await c.storedPieces()).toBe(0));
    expect((await c.info(file.id)).state).toBe('deleted');
  });
});

describe('heldBy', () => {
  test('grows to every node, on every node', async () => {
    const file = new Sample();
    await a.store(file);
    expect([(await a.info(file.id)).heldBy, (await a.status()).filesShortOfCopies]).toEqual([['a'], 1]);
    await tickUntil(nodes, async () => {
      for (const node of nodes) expect((await node.info(file.id)).heldBy).toEqual(['a', 'b', 'c']);
    });
    expect((await a.status()).filesShortOfCopies).toBe(0);
  });

  test.each([
    ['a new storeId', async () => () => c.empty()],
    ['an old backup', () => c.status().then(() => c.backUp())],
  ])('loses a node that shows %s, until it has the file again', async (_name, prepare) => {
    const lose = await prepare();
    const [file] = await settled(Sample.many(1));
    expect((await a.info(file.id)).heldBy).toEqual(['a', 'b', 'c']);
    await lose();
    await c.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER });
    await a.tick();
    expect((await a.info(file.id)).heldBy).toEqual(['a', 'b']);
    expect((await c.status()).refill).toMatchObject({ filesLeft: 1, filesMissing: 1 });
    await c.configure();
    await tickUntil([a], async () => expect((await a.info(file.id)).heldBy).toEqual(['a', 'b', 'c']));
  });
});
