import { describe, expect, test } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { Lease, tickLeaseKey } from '../../../shared/store/lease.ts';
import { sha256 } from '../../support/files.ts';
import { refusal, stall, tickUntil, useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';

const [a, b, c] = useNodes('a', 'b', 'c');
const batchesTo = (node) => node.calls.filter((path) => path === '/sync-receive').length;

describe('the backlog', () => {
  test('goes to each peer once, and both ends record it', async () => {
    const file = new Sample({ sizes: [9, 20_000, 9] });
    await a.store(file);
    const thrice = (fields) => Array(3).fill(fields);
    expect(await a.status()).toMatchObject({ backlog: 3, lastSync: null });
    expect(await a.fragments(file.id)).toMatchObject(thrice({ synced: false, instancesSynced: [] }));

    expect(await a.tick()).toMatchObject({ ran: true, sent: 6, more: false, failing: [] });
    expect(await a.status()).toMatchObject({ backlog: 0, lastSync: expect.stringMatching(/^\d{4}-.*Z$/) });
    expect(await a.fragments(file.id)).toMatchObject(
      thrice({ synced: true, instancesSynced: ['b', 'c'], syncedFromConsumer: null }),
    );
    expect(await c.fragments(file.id)).toMatchObject(thrice({ synced: true, syncedFromConsumer: 'a' }));
    for (const node of [a, b, c]) expect(await node.tick()).toMatchObject({ sent: 0, mended: 0 });
    expect([a, b, c].map(batchesTo)).toEqual([0, 1, 1]);
    expect(sha256(await c.contentAlone(file.id))).toBe(file.sha256);
  });

  test('leaves out what ingest has forwarded', async () => {
    await a.store(new Sample({ sizes: [9, 9] }), 2);
    expect((await a.tick()).sent).toBe(2);
    expect([b, c].map(batchesTo)).toEqual([1, 1]);
  });

  test('goes batch after batch in one tick', async () => {
    await a.configure({ syncBatch: 10 });
    await a.store(new Sample({ sizes: Array(25).fill(9) }));
    expect((await a.tick()).sent).toBe(50);
    expect(batchesTo(b)).toBe(3);
  });

  test('is cut into batches by bytes too', async () => {
    await a.configure({ peers: [b] });
    await a.store(new Sample({ sizes: Array(5).fill(2 ** 20) }));
    expect((await a.tick()).sent).toBe(5);
    expect(batchesTo(b)).toBe(2);
  });

  test('is left for the next tick when time is up', async () => {
    await a.configure({ syncBatch: 10, tickMs: 0 });
    await a.store(new Sample({ sizes: Array(25).fill(9) }));
    expect(await a.tick()).toMatchObject({ sent: 20, more: true });
    expect((await a.status()).backlog).toBe(15);
    await tickUntil([a], async () => expect((await a.status()).backlog).toBe(0));
  });
});

describe('nobody starves', () => {
  test('behind a dead peer, which catches up when it is back', async () => {
    await a.store(Sample.many(3));
    b.down = true;
    expect(await a.tick()).toMatchObject({ sent: 3, failing: ['b'] });
    expect((await a.status()).peers).toMatchObject([
      { name: 'b', healthy: false, backlog: 3, lastError: expect.stringContaining('cannot reach') },
      { name: 'c', healthy: true, backlog: 0 },
    ]);
    b.down = false;
    await tickUntil([a], async () => expect(await b.files()).toHaveLength(3));
    expect((await a.status()).peers[0]).toMatchObject({ healthy: true, backlog: 0, lastError: null });
  });

  test('behind a hanging peer, which is then backed off', async () => {
    await a.store(Sample.many(3));
    const hang = stall(b);
    const started = Date.now();
    expect(await a.tick()).toMatchObject({ sent: 3, failing: ['b'] });
    expect(await c.files()).toHaveLength(3);
    const meta = a.db.collection('meta');
    expect((await meta.findOne({ _id: 'peer:b' })).retryAt - started).toBeGreaterThan(
      1.5 * (limits.probeEveryMs + limits.probeMs),
    );

    // Stretched, so that the pause outlasts the next tick on any machine.
    await meta.updateOne({ _id: 'peer:b' }, { $set: { retryAt: new Date(started + 3_600_000) } });
    await a.store(new Sample());
    expect([(await a.tick()).sent, b.calls]).toEqual([1, ['/rpc/mesh/greet']]);
    b.down = true;
    hang.release();
  });

  test('behind a fragment that a peer refuses as a conflict', async () => {
    await a.configure({ syncBatch: 1 });
    const files = Sample.many(4).sort((x, y) => (x.id < y.id ? -1 : 1));
    await b.store(files[0].rival(1));
    await a.store(files);
    expect((await a.tick()).sent).toBe(7);
    expect(await b.files()).toHaveLength(4);
    expect((await a.status()).backlog).toBe(0);
  });

  test("behind a fragment over a peer's --max-fragment", async () => {
    await b.configure({ maxFragmentBytes: 200 });
    await a.store([new Sample({ sizes: [300] }), ...Sample.many(3)]);
    expect((await a.tick()).failing).toEqual([]);
    expect((await b.files()).length).toBeGreaterThanOrEqual(3);
    expect((await a.status()).backlog).toBe(0);
  });
});

describe('the lease', () => {
  const leaseDoc = () => a.db.collection('leases').findOne({ _id: tickLeaseKey });
  const endLease = () =>
    a.db.collection('leases').updateOne({ _id: tickLeaseKey }, { $set: { expiresAt: new Date(0) } });

  test('lets one of 30 simultaneous ticks run', async () => {
    await a.store(Sample.many(5));
    const hang = stall(b, '/sync-receive');
    const results = [];
    const ticks = Array.from({ length: 30 }, async () => results.push(await a.tick()));
    await until('all but one tick have given way', () => results.length === 29);
    hang.release();
    await Promise.all(ticks);
    expect(results).toMatchObject([...Array(29).fill({ ran: false }), { ran: true, sent: 10 }]);
  });

  test('of a dead tick blocks others until it ends', async () => {
    const dead = await Lease.take(await a.context.database.open(), tickLeaseKey, 60_000);
    expect(await a.tick()).toEqual({ ran: false });
    await endLease();
    expect((await a.tick()).ran).toBe(true);
    expect((await leaseDoc()).fence).toBe(dead.fence + 1);
  });

  test('is renewed while its tick works', async () => {
    await a.configure({ leaseMs: 1500 });
    const hang = stall(b, '/rpc/mesh/compare');
    const tick = a.tick();
    await hang.reached;
    const first = await leaseDoc();
    await until('the lease ends later', async () => (await leaseDoc()).expiresAt > first.expiresAt);
    hang.release();
    expect((await tick).ran).toBe(true);
  });

  test('and its cursors cannot be moved by a tick that stalled past it, nor is the peer blamed', async () => {
    await a.configure({ peers: [b] });
    const hang = stall(b, '/rpc/mesh/compare');
    const stalled = a.post('/sync-tick');
    await hang.reached;
    await endLease();
    const successor = await Lease.take(await a.context.database.open(), tickLeaseKey, 60_000);
    await successor.saveCursor('sweep:b', 'the successor was here');
    const before = await leaseDoc();
    hang.release();
    expect(await refusal(stalled)).toEqual([503, 'busy']);
    expect(await leaseDoc()).toEqual(before);
    expect((await a.status()).peers).toMatchObject([{ healthy: true }]);
  });
});

describe('a file without a manifest gets its sha256', () => {
  test('from a tick on each node, and keeps its ETag', async () => {
    const file = new Sample({ sizes: [512, 0, 3], bare: true });
    await a.store(file);
    const etag = async (node) =>
      (await node.request(`/files/${file.id}/content`, { method: 'HEAD' })).headers.get('etag');
    const before = await etag(a);
    expect(await a.info(file.id)).toMatchObject({ size: 515, sha256: null, mtime: null });
    for (const node of [a, b]) {
      await node.tick();
      expect([(await node.info(file.id)).sha256, await etag(node)]).toEqual([file.sha256, before]);
    }
  });

  test('across several ticks, with a restart between them', async () => {
    const file = new Sample({ sizes: [2 ** 21 + 1, 2 ** 21 + 2, 2 ** 21 + 3], bare: true });
    const hashes = [];
    await a.store(file);
    for (let step = 0; step < 3; step++) {
      await a.configure({ peers: [], tickMs: 0 });
      await a.tick();
      hashes.push((await a.info(file.id)).sha256);
    }
    expect(hashes).toEqual([null, null, file.sha256]);
  });
});

describe('a tick finishes what a crash left', () => {
  test.each([true, false])('after the last fragment, before the state (bare: %s)', async (bare) => {
    const file = new Sample({ sizes: [9, 20_000], bare });
    await a.ingest([file.closing(1)]);
    const unfinished = await a.db.collection('files').findOne();
    await a.store(file);
    await a.db.collection('files').replaceOne({}, unfinished);
    await a.tick();
    expect(await a.files()).toMatchObject([{ id: file.id, sha256: file.sha256 }]);
    await tickUntil([a], async () => expect(await b.files()).toHaveLength(1));
  });

  test("after the bytes, before the fragment's record", async () => {
    const file = new Sample({ sizes: [9, 20_000] });
    await a.ingest([file.closing(1)]);
    await b.store(file);
    await a.db.collection('blobs').insertOne(await b.db.collection('blobs').findOne());
    await a.tick();
    expect(sha256(await a.contentAlone(file.id))).toBe(file.sha256);
    expect(await a.storedPieces()).toBe(3);
  });

  test('after a peer took a batch, before that was recorded', async () => {
    await a.store(Sample.many(2));
    const restore = await a.backUp();
    await a.tick();
    await restore();
    expect([(await a.status()).backlog, await b.storedPieces()]).toEqual([2, 2]);
    await a.tick();
    expect([(await a.status()).backlog, await b.storedPieces()]).toEqual([0, 2]);
  });

  test('in the middle of a removal', async () => {
    const file = new Sample({ sizes: [20_000, 20_000] });
    await a.store(file);
    await a.delete(file.id);
    await a.db.collection('fragments').deleteMany();
    expect(await a.storedPieces()).toBe(2);
    await a.tick();
    expect(await a.storedPieces()).toBe(0);
  });
});
