import { describe, expect, test } from 'vitest';
import { KiB, limits } from '../../../shared/base/limits.ts';
import { core } from '../../../shared/store/collections.ts';
import { put } from '../../../shared/store/put.ts';
import { stall, tickUntil, useNodes } from '../../support/in-process.ts';
import { randomFile, refusalOf, send } from '../../support/requests.ts';
import { Sample } from '../../support/sample.ts';
import { gateStore } from '../../support/store-gate.ts';

const [a, b, c] = useNodes('a', 'b', 'c');

/** Puts the file on `a`, and runs `act` between the write of its fragments and that of its record. */
async function putWith(file, act) {
  const store = await a.database.open();
  let armed = true;
  const db = {
    async command(command, options) {
      if (armed && command.insert === 'files') {
        armed = false;
        await act();
      }
      return store[core].db.command(command, options);
    },
  };
  const files = Object.create(store[core].files, { db: { value: db } });
  const [outcome] = await put({ ...store, [core]: { ...store[core], files } }, [file.whole()], {});
  expect(armed).toBe(false);
  return outcome;
}

describe('a new file that comes whole', () => {
  const crash = () => Promise.reject(new Error('crash'));

  test('is not listed after a crash before its record, and a repeat adopts its fragments', async () => {
    const file = new Sample({ sizes: [100, 20 * KiB] });
    await expect(putWith(file, crash)).rejects.toThrow('crash');
    expect([await a.files(), await a.storedPieces()]).toEqual([[], 3]);
    await a.tick();
    await a.store(file, 3);
    expect(await a.storedPieces()).toBe(3);
    for (const node of [a, b, c]) expect(await node.contentAlone(file.id)).toEqual(file.bytes);
  });

  test('gets no receipt if such a crash left other bytes under its key', async () => {
    const file = new Sample({ sizes: [100, 100] });
    await expect(putWith(file, crash)).rejects.toThrow('crash');
    const [outcome] = await a.ingest([file.rival(2).whole()]);
    expect(outcome).toMatchObject({ state: 'receiving', refused: [2], error: { code: 'conflict' } });
  });

  test.each([
    ['fragments', /^insert\0.{4}fragments\0/s, 0],
    ['record', /^insert\0.{4}files\0/s, 1],
  ])('loses to a tombstone that arrives just before its %s, and its bytes are purged', async (_, command, written) => {
    const hold = await gateStore(a);
    const file = new Sample();
    const write = hold(command);
    const upload = a.ingest([file.whole()]);
    await write.reached;
    expect(await a.storedPieces()).toBe(written);
    await b.store(file);
    expect((await b.delete(file.id)).status).toBe(204);
    await tickUntil([b], async () => expect((await a.info(file.id)).state).toBe('deleted'));
    await a.tick();
    expect(await a.storedPieces()).toBe(0);
    await a.cancelPurges();
    write.release();
    expect(await upload).toEqual([
      { id: file.id, state: 'deleted', error: expect.objectContaining({ code: 'deleted' }) },
    ]);
    expect([(await a.info(file.id)).state, await a.storedPieces()]).toEqual(['deleted', 1 - written]);
    await a.tick();
    expect(await a.storedPieces()).toBe(0);
  });

  test('stays in the backlog if a tick meets its fragments before its record', async () => {
    await putWith(new Sample(), () => a.tick());
    expect(await a.tick()).toMatchObject({ sent: 2 });
  });

  test('is completed if a peer announces it meanwhile', async () => {
    const file = new Sample();
    const outcome = await putWith(file, async () => {
      await b.postBatch([file.whole()], '/sync-receive?from=c');
      await b.tick();
      expect((await a.info(file.id)).state).toBe('receiving');
    });
    expect(outcome.receipt.sha256).toBe(file.sha256);
  });

  test('gets no receipt from a peer if its fragments do not add up to its manifest', async () => {
    const file = new Sample();
    const response = await b.postBatch([{ ...file.rival(1).whole(), manifest: file.manifest }], '/sync-receive?from=a');
    expect((await response.json()).files[0]).toMatchObject({ state: 'receiving', error: { code: 'conflict' } });
  });

  test('shows the peers that it was forwarded to, and is in the backlog of the others', async () => {
    const file = new Sample();
    await a.store(file, 2);
    expect(await a.fragments(file.id)).toMatchObject([{ synced: false, instancesSynced: ['b'] }]);
    expect(await a.tick()).toMatchObject({ sent: 1 });
    expect(await a.fragments(file.id)).toMatchObject([{ synced: true, instancesSynced: ['b', 'c'] }]);
  });

  test('enters the backlog of a peer that failed to take it', async () => {
    const file = new Sample();
    b.down = true;
    await a.store(file, 2);
    expect((await a.status()).peers).toMatchObject([{ backlog: 1 }, { backlog: 0 }]);
    b.down = false;
    await tickUntil([a], async () => expect(await b.contentAlone(file.id)).toEqual(file.bytes));
  });

  test('reaches the peers if its node dies before forwarding it', async () => {
    const file = new Sample();
    const store = await a.database.open();
    await put(store, [file.whole()], { forwarding: { peers: ['b', 'c'], until: store.now } });
    await tickUntil([a, b, c], async () => {
      for (const node of [b, c]) expect(await node.contentAlone(file.id)).toEqual(file.bytes);
    });
  });

  test('is left alone by a tick while it is being forwarded', async () => {
    const file = new Sample();
    await a.tick();
    const forwarding = stall(b, '/sync-receive');
    const stored = a.store(file, 3);
    await forwarding.reached;
    await a.tick();
    expect(await b.db.collection('files').countDocuments()).toBe(0);
    forwarding.release();
    await stored;
  });
});

test.each([
  ['until the last is no longer fresh', () => ({}), 2 * limits.freshMs],
  ['only so long', (files) => ({ _id: files[0].id }), 2 * limits.newsWaitMs],
])('while files pour in, news of their holders waits, %s', async (_, aged, ageMs) => {
  await b.tick();
  const files = Sample.many(limits.cataloguePage);
  await a.store(files, 3);
  // On a busy machine, storing so many can take longer than they stay fresh.
  await b.db.collection('files').updateMany({}, { $set: { at: new Date() } });
  await b.tick();
  expect((await b.info(files[0].id)).heldBy).toEqual(['a', 'b']);
  await b.db.collection('files').updateMany(aged(files), { $set: { at: new Date(Date.now() - ageMs) } });
  await b.tick();
  for (const node of [b, c]) expect((await node.info(files[0].id)).heldBy).toEqual(['a', 'b', 'c']);
});

test('a connection to MongoDB that breaks in the middle of a command is an outage, and no fault of the node', async () => {
  const hold = await gateStore(a);
  // More than the socket's buffers take, so the driver is still writing.
  const file = randomFile('large', 1, limits.fragmentBytes);
  const write = hold(/^insert\0.{4}blobs\0/s);
  const upload = a.request('/ingest', { method: 'POST', body: file.batch });
  await write.reached;
  write.reset();
  expect(await refusalOf(await upload)).toEqual({ status: 503, code: 'store_unavailable' });
  expect((await send(a, file)).receipt.sha256).toBe(file.part.manifest.sha256);
});
