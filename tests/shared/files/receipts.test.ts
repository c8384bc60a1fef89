import { describe, expect, test } from 'vitest';
import { DropmeshClient } from '../../../client/index.ts';
import { uploadsService } from '../../../shared/protocol/uploads-service.ts';
import { sha256 } from '../../support/files.ts';
import { refusal, tickUntil, useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';

const [a, b, c] = useNodes('a', 'b', 'c');
const holders = ({ receipt }) => receipt?.stores.map(({ node }) => node).sort();

describe('nothing is lost: a receipt', () => {
  test('names a majority of stores by default, and involves just enough peers', async () => {
    const file = new Sample({ sizes: [30_000, 5] });
    const reply = await (await a.postBatch([file.whole()])).json();
    expect(c.calls).toEqual([]);
    const stores = await Promise.all(
      [a, b].map(async (node) => ({ node: node.name, storeId: (await node.status()).storeId })),
    );
    expect(reply).toEqual({
      ...stores[0],
      copies: 2,
      files: [{ id: file.id, state: 'complete', receipt: { sha256: file.sha256, stores } }],
    });
    expect(sha256(await b.contentAlone(file.id))).toBe(file.sha256);
  });

  test('has as many stores as were asked for, and never more than the mesh has', async () => {
    const file = new Sample();
    expect(holders((await a.ingest([file.whole()], 1))[0])).toEqual(['a']);
    expect(holders((await a.ingest([file.closing()], 3))[0])).toEqual(['a', 'b', 'c']);
    expect(holders((await a.ingest([file.closing()], 'majority&atLeast=3'))[0])).toEqual(['a', 'b', 'c']);
    const [outcome] = await a.ingest([file.closing()], 4);
    expect(outcome.receipt).toBeUndefined();
    expect(outcome.error).toEqual({ code: 'short_of_copies', message: 'only 3 of 4 copies: the mesh has 3 nodes' });
  });

  test('passes over a dead peer, and is withheld when both are dead', async () => {
    const file = new Sample();
    b.down = true;
    expect(holders((await a.ingest([file.whole()], 'majority'))[0])).toEqual(['a', 'c']);
    c.down = true;
    const [outcome] = await a.ingest([file.closing()], 'majority');
    expect([outcome.error.code, outcome.receipt]).toEqual(['short_of_copies', undefined]);
  });

  test('counts two nodes on one store once, and /status says so', async () => {
    await b.configure({ uri: a.ownUri });
    const file = new Sample();
    expect(holders((await a.ingest([file.whole()], 2))[0])).toEqual(['a', 'c']);
    const [outcome] = await a.ingest([file.closing()], 3);
    expect([outcome.error.message, outcome.receipt]).toEqual([expect.stringContaining('same store'), undefined]);
    expect((await a.status()).warnings).toEqual(['a and b are the same store, and count once']);
  });

  test('is never answered from bookkeeping: a wiped peer gets the bytes again', async () => {
    const file = new Sample({ sizes: [20_000, 20_000] });
    await a.store(file, 2);
    await b.empty();
    const [{ receipt }] = await a.ingest([file.closing()], 2);
    expect(receipt.stores[1]).toEqual({ node: 'b', storeId: (await b.status()).storeId });
    expect(sha256(await b.contentAlone(file.id))).toBe(file.sha256);
  });

  test('needs no tick: each request pushes one batch to a peer that is behind, and says so', async () => {
    const file = new Sample({ sizes: Array(6).fill(2 ** 20) });
    await a.store(file);
    const [first] = await a.ingest([file.closing()], 2);
    expect(first).toMatchObject({ error: { code: 'short_of_copies' }, pushed: expect.any(Number) });
    expect(first.pushed).toBeGreaterThan(0);
    expect(holders((await a.ingest([file.closing()], 2))[0])).toEqual(['a', 'b']);
  });

  test.each([5, 40])('is withheld while a middle fragment of %i is missing, and the gap is named', async (total) => {
    const file = new Sample({ sizes: Array(total).fill(9) });
    const others = file.pieces.map((_, i) => i + 1).filter((index) => index !== 3);
    expect(await a.ingest([file.closing(...others)], 2)).toEqual([
      {
        id: file.id,
        state: 'receiving',
        missing: [[3, 3]],
        error: { code: 'incomplete', message: 'node a lacks fragment 3' },
      },
    ]);
    expect(await refusal(a.request(`/files/${file.id}/content`))).toEqual([409, 'incomplete']);
    expect(holders((await a.ingest([file.closing(3)], 2))[0])).toEqual(['a', 'b']);
  });

  test('is withheld if the stored fragments are not those of the manifest', async () => {
    const file = new Sample({ sizes: [9, 9, 9] });
    await a.ingest([file.rival(2).part(1, 2)]);
    const [outcome] = await a.ingest([file.closing(3)]);
    expect([outcome.state, outcome.error.code, outcome.receipt]).toEqual(['receiving', 'conflict', undefined]);
    expect(await a.files()).toEqual([]);
  });

  test.each(['fragments', 'blobs'])('is withheld once a document of %s has vanished', async (collection) => {
    const file = new Sample({ sizes: [20_000] });
    await a.store(file);
    await a.db.collection(collection).deleteMany();
    const [outcome] = await a.ingest([file.closing()]);
    expect([outcome.missing, outcome.receipt]).toEqual([[[1, 1]], undefined]);
    await a.store(file);
    expect(await a.contentHash(file.id)).toBe(file.sha256);
  });
});

test('a JSON fragment is acknowledged by one store, unless it asks for more', async () => {
  const file = new Sample({ sizes: [9, 9], bare: true });
  b.down = c.down = true;
  expect((await a.post('/ingest', file.json(1))).status).toBe(200);
  expect(await refusal(a.post('/ingest?copies=2', file.json(2)))).toEqual([503, 'short_of_copies']);
  c.down = false;
  expect((await a.post('/ingest?copies=2', file.json(2))).status).toBe(200);
  expect(await c.fragments(file.id)).toMatchObject([{ index: 2, syncedFromConsumer: 'a' }]);
});

describe('below --min-free', () => {
  const full = { minFreeBytes: Number.MAX_SAFE_INTEGER };

  test('fragments get 507, while tombstones and ticks still work', async () => {
    const [old, fresh] = Sample.many(2, { bare: true });
    await a.store(old, 3);
    await a.configure(full);
    for (const path of ['/ingest', '/sync-receive?from=b']) {
      expect(await refusal(a.post(path, fresh.json(1)))).toEqual([507, 'store_full']);
    }
    await b.store(fresh);
    await b.delete(old.id);
    await b.tick();
    expect(await a.tick()).toMatchObject({ ran: true, mended: 0 });
    expect([(await a.info(old.id)).state, await a.storedPieces()]).toEqual(['deleted', 0]);

    await a.configure();
    await tickUntil([a, b], async () => expect(await a.files()).toMatchObject([{ id: fresh.id }]));
  });

  test('a peer is left out of receipts', async () => {
    await b.configure(full);
    expect(holders((await a.ingest([new Sample().whole()], 2))[0])).toEqual(['a', 'c']);
  });
});

describe('withdrawing', () => {
  const withdraw = (file) => new DropmeshClient({ url: a.url }).service(uploadsService).withdraw(file.head);

  test('an unfinished upload deletes it on every node', async () => {
    const file = new Sample({ sizes: [9, 9] });
    await a.ingest([file.part(1)], 2);
    expect(await withdraw(file)).toEqual({ withdrawn: true, askAgain: false });
    for (const node of [a, b, c]) expect((await node.ingest([file.whole()]))[0].error.code).toBe('deleted');
  });

  test('an upload whose first pass is still on its way keeps that pass out', async () => {
    const file = new Sample({ sizes: [9, 9] });
    expect(await withdraw(file)).toEqual({ withdrawn: true, askAgain: false });
    expect((await b.ingest([file.part(1)]))[0].error.code).toBe('deleted');
  });

  test('never deletes a file that any node has completed', async () => {
    const [here, elsewhere] = Sample.many(2, { sizes: [9, 9] });
    await a.ingest([here.whole(), elsewhere.part(1)]);
    await c.store(elsewhere);
    for (const file of [here, elsewhere]) {
      expect(await withdraw(file)).toEqual({ withdrawn: false, askAgain: true });
      expect(await a.content(file.id)).toEqual(file.bytes);
    }
  });

  test('is not over while one store alone has the file, since that may yet be lost', async () => {
    const [lost, spread] = Sample.many(2, { sizes: [9, 9] });
    await a.ingest([lost.part(1)], 3);
    await c.store([lost, spread]);
    for (const file of [lost, spread]) expect(await withdraw(file)).toEqual({ withdrawn: false, askAgain: true });
    await b.store(spread);
    expect(await withdraw(spread)).toEqual({ withdrawn: false, askAgain: false });
    await c.reset();
    expect(await withdraw(lost)).toEqual({ withdrawn: true, askAgain: false });
    expect(await b.files({ state: 'receiving' })).toEqual([]);
  });

  test('never deletes a file without a manifest, whose fragments may all be acknowledged', async () => {
    const file = new Sample({ sizes: [9, 9], bare: true });
    await a.ingest([file.part(1)]);
    await b.ingest([file.part(2)]);
    expect(await withdraw(file)).toEqual({ withdrawn: false, askAgain: false });
    expect((await a.info(file.id)).state).toBe('receiving');
  });

  test('waits for a silent node, which may hold the file whole', async () => {
    const file = new Sample({ sizes: [9, 9] });
    await a.ingest([file.part(1)]);
    c.down = true;
    await expect(withdraw(file)).rejects.toMatchObject({ code: 'busy' });
    expect((await a.info(file.id)).state).toBe('receiving');
  });
});
