import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { membersService } from '../../../shared/protocol/members-service.ts';
import { clientOf, shop } from '../../functions/services/support.ts';
import { tickUntil, useNodes } from '../../support/in-process.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { Sample } from '../../support/sample.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
const retire = () => clientOf(a).service(membersService).retire({ name: 'c' });
const refusal = '1 of the files or deletions on node c are not yet on 2 of the other nodes, whole and intact';

test('a node with the only intact copy of a fragment is not retired, though nobody has met the damage', async () => {
  const file = new Sample({ sizes: [MiB, MiB, MiB] });
  await a.store([file, ...Sample.many(250)], 3);
  for (const node of [a, b]) await flipStoredBit(node.db, file.id, 3);
  await expect(retire()).rejects.toThrow(refusal);
  await tickUntil(nodes, retire);
  expect((await b.contentAlone(file.id)).equals(file.bytes)).toBe(true);
});

test('nor is one whose own copy is known to be damaged elsewhere', async () => {
  const file = new Sample({ sizes: [9, 9] });
  await a.store(file, 3);
  await Promise.all([
    flipStoredBit(a.db, file.id, 2),
    flipStoredBit(b.db, file.id, 2),
    flipStoredBit(c.db, file.id, 1),
  ]);
  await expect(c.contentAlone(file.id)).rejects.toThrow('damaged');
  await expect(retire()).rejects.toThrow(refusal);
});

test('a --no-delete node with files that the others have deleted is not retired; one that only missed the deletion is', async () => {
  const file = new Sample();
  await c.configure({ noDelete: true });
  await a.store(file, 3);
  await a.delete(file.id);
  await expect(retire()).rejects.toThrow('has the last copy of 1 of the files that the others have deleted');
  await c.configure();
  await retire();
});

test('a node with messages in its outbox is not retired', async () => {
  await clientOf(c).service(shop).note(1, { node: 'b' });
  await expect(retire()).rejects.toThrow('yet to deliver 1 of the messages');
});

test('a peer whose every answer takes 2.5 s syncs, and is asked for files', async () => {
  const [ours, theirs] = Sample.many(2);
  await Promise.all([a.store(ours), b.store(theirs)]);
  b.gate = () => sleep(2500);
  const [content, tick] = await Promise.all([a.content(theirs.id), a.tick()]);
  expect([content, tick.failing, (await b.files()).length]).toEqual([theirs.bytes, [], 2]);
});

test("this node's own full disk is no failure of the peer that it fetches from", async () => {
  await a.store(new Sample({ sizes: [MiB, MiB, MiB] }), 2);
  await a.db.collection('fragments').updateMany({}, { $set: { pending: [] } });
  await c.configure({ minFreeBytes: 1 });
  // The disk fills with the first batch, and that answer takes as long as the node remembers its free space.
  a.gate = async (path) => {
    if (path !== '/rpc/mesh/pull') return;
    c.database.space = async () => ({ storedBytes: 0, freeBytes: 0 });
    await sleep(1100);
  };
  expect(await c.tick()).toMatchObject({ mended: 1, failing: [] });
  expect((await c.status()).peers).toMatchObject([{ healthy: true }, { healthy: true }]);
});

test("nor is an error that this node's own store raises between two batches", async () => {
  await a.store(new Sample({ sizes: [MiB, MiB, MiB] }), 2);
  await a.db.collection('fragments').updateMany({}, { $set: { pending: [] } });
  const changeFormat = (format) => c.db.collection('meta').updateOne({ _id: 'store' }, { $set: { format } });
  // That answer takes as long as a tick goes without another look at its store.
  a.gate = async (path) => {
    if (path !== '/rpc/mesh/pull') return;
    await changeFormat(1000);
    await sleep(300);
  };
  await expect(c.tick()).rejects.toThrow('store_format');
  await changeFormat(1);
  a.gate = undefined;
  expect((await c.status()).peers).toMatchObject([{ healthy: true }, { healthy: true }]);
  expect(await c.tick()).toMatchObject({ mended: 2, failing: [] });
});
