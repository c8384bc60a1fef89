import { describe, expect, test } from 'vitest';
import { sha256 } from '../../support/files.ts';
import { refusal, stall, tickUntil, useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';
import { gateStore } from '../../support/store-gate.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
const freed = (some) =>
  tickUntil(some, async () => {
    for (const node of some) expect(await node.storedPieces()).toBe(0);
  });

describe('deleted stays deleted', () => {
  test('DELETE answers 204, reads and writes then get 410, and ticks free the bytes on every node', async () => {
    const file = new Sample({ sizes: [20_000, 9], bare: true });
    await a.store(file, 3);
    for (const node of [a, b]) expect((await node.delete(file.id)).status).toBe(204);
    for (const node of nodes) {
      expect(await node.info(file.id)).toMatchObject({ state: 'deleted', heldBy: [], deletedAt: expect.any(String) });
      expect(await refusal(node.request(`/files/${file.id}/content`))).toEqual([410, 'deleted']);
    }
    await freed(nodes);
    for (const path of ['/ingest', '/sync-receive?from=b'])
      expect(await refusal(a.post(path, file.json(1)))).toEqual([410, 'deleted']);
    expect(await a.storedPieces()).toBe(0);
  });

  test('without a majority it answers 202, and ticks take it to the stopped nodes', async () => {
    const file = new Sample();
    await a.store(file, 3);
    c.down = b.down = true;
    expect((await a.delete(file.id)).status).toBe(202);
    b.down = false;
    expect((await a.delete(file.id)).status).toBe(204);
    c.down = false;
    await tickUntil([a], async () => expect((await c.info(file.id)).state).toBe('deleted'));
    await freed(nodes);
  });

  test('a node that missed the deletion neither spreads the file nor gives a receipt for it', async () => {
    const [ticked, asked] = Sample.many(2);
    await Promise.all([a, c].map((node) => node.store([ticked, asked])));
    c.down = true;
    for (const file of [ticked, asked]) await a.delete(file.id);
    c.down = false;
    expect(await c.ingest([asked.closing()], 2)).toMatchObject([{ state: 'deleted', error: { code: 'deleted' } }]);
    await freed([c, a, b]);
  });

  test('fragments that are on their way to a peer when the file is deleted are not kept', async () => {
    const file = new Sample({ sizes: [20_000] });
    const hang = stall(b, '/sync-receive');
    const upload = a.ingest([file.whole()], 2);
    await hang.reached;
    await a.delete(file.id);
    hang.release();
    expect(await upload).toEqual([{ id: file.id, state: 'deleted', error: expect.anything() }]);
    await freed(nodes);
  });

  test.each([
    ['manifest', /^update\0.{4}files\0.*manifest/s],
    ['bytes', /^insert\0.{4}blobs\0/s],
    ["fragments' records", /^insert\0.{4}fragments\0/s],
    ['completion', /^update\0.{4}files\0.*storedAt/s],
  ])("a tombstone wins a race with the write of its file's %s", async (_, command) => {
    const hold = await gateStore(a, { peers: [] });
    const file = new Sample({ sizes: [9, 20_000] });
    await a.ingest([file.part(1)]);
    const write = hold(command);
    const upload = a.ingest([file.whole()]);
    await write.reached;
    expect((await a.delete(file.id)).status).toBe(204);
    await a.tick();
    expect(await a.storedPieces()).toBe(0);
    await a.cancelPurges();
    write.release();
    expect(await upload).toEqual([
      { id: file.id, state: 'deleted', error: expect.objectContaining({ code: 'deleted' }) },
    ]);
    expect(await refusal(a.request(`/files/${file.id}/content`))).toEqual([410, 'deleted']);
    await a.tick();
    expect(await a.storedPieces()).toBe(0);
  });

  test('files that are written and deleted at the same time all end up deleted', async () => {
    await a.configure({ peers: [] });
    const files = Sample.many(10, { sizes: [9, 20_000] });
    await a.ingest(files.map((file) => file.part(1)));
    await Promise.all(files.flatMap((file) => [a.ingest([file.whole()]), a.delete(file.id)]));
    expect(await a.files({ state: 'deleted' })).toHaveLength(10);
    await freed([a]);
  });

  test('the same name and bytes dropped again are a new file, which the deletion leaves alone', async () => {
    const old = new Sample({ sizes: [20_000] });
    const again = new Sample({ ...old.head, pieces: old.pieces, timestamp: old.head.timestamp + 1 });
    await a.store(old, 3);
    await a.delete(old.id);
    await a.store(again, 3);
    await c.tick();
    expect(await c.files()).toMatchObject([{ id: again.id }]);
    expect(sha256(await c.contentAlone(again.id))).toBe(old.sha256);
  });
});

test('a node deletes a file that only a peer has, and answers 404 for one that nobody has', async () => {
  const file = new Sample();
  expect(await refusal(a.delete(file.id))).toEqual([404, 'not_found']);
  await c.store(file);
  expect((await a.delete(file.id)).status).toBe(204);
  expect((await c.info(file.id)).state).toBe('deleted');
});

test("--retain deletes old complete files mesh-wide, by the node's clock, and never an unfinished upload", async () => {
  const [old, young, unfinished] = [new Sample(), new Sample({ timestamp: 0 }), new Sample({ sizes: [9, 9] })];
  await a.ingest([old.whole(), young.whole(), unfinished.part(1)], 3);
  const longAgo = new Date(Date.now() - 2 * 86_400_000);
  await a.db.collection('files').updateMany({ _id: { $ne: young.id } }, { $set: { at: longAgo } });
  await a.tick();
  expect(await a.files()).toHaveLength(2);
  await a.configure({ retainMs: 86_400_000 });
  await a.tick();
  for (const node of nodes) {
    const states = await Promise.all([old, young, unfinished].map(async ({ id }) => (await node.info(id)).state));
    expect(states).toEqual(['deleted', 'complete', 'receiving']);
  }
});

test("--no-delete refuses DELETE, and keeps its copy against its peers' tombstones", async () => {
  await a.configure({ noDelete: true });
  const file = new Sample();
  await a.store(file);
  expect(await refusal(a.delete(file.id))).toEqual([403, 'forbidden']);
  expect((await b.delete(file.id)).status).toBe(204);
  for (const node of nodes) await node.tick();
  expect(await a.content(file.id)).toEqual(file.bytes);
  expect(await a.tick()).toMatchObject({ sent: 0, swept: 0, more: false });
  expect(await b.storedPieces()).toBe(0);
});
