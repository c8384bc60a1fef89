import { afterAll, beforeAll, beforeEach, expect, inject, onTestFinished, test } from 'vitest';
import { decodeBatch } from '../../shared/protocol/batch.ts';
import { tickLeaseKey } from '../../shared/store/lease.ts';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { Relay } from '../support/relay.ts';
import { openUpload, randomFile, send } from '../support/requests.ts';
import { until } from '../support/wait.ts';

// Node a reaches b and c through relays, which note each fragment and can hold a tick in the middle of its work.
const mesh = new Mesh();
const uri = freshDatabase(inject('mongoUri'));
const wire = { fragments: [], hold: false };
let peers = [];
let relays = [];
let a: Awaited<ReturnType<typeof processOfA>>;

function processOfA(lease) {
  const peers = `b=${relays[0].url},c=${relays[1].url}`;
  return mesh.twin({ name: 'a', uri, peers }, ['--sync-batch', 10, '--lease', lease]);
}

beforeAll(async () => {
  peers = await Promise.all(['b', 'c'].map((name) => mesh.twin({ name, uri: freshDatabase(inject('mongoUri')) })));
  relays = await Promise.all(peers.map((peer) => Relay.start(peer.url)));
  relays.forEach((relay, i) => {
    relay.intercept = async ({ path, body }, forward) => {
      if (!path.startsWith('/sync-receive')) return forward();
      for (const { id, fragments } of decodeBatch(body)) {
        wire.fragments.push(...fragments.map(({ index }) => `${peers[i].name} ${id} ${index}`));
      }
      await until('the test lets batches pass', () => !wire.hold);
      return forward();
    };
  });
  a = await processOfA('1h');
});
beforeEach(() => {
  Object.assign(wire, { fragments: [], hold: true });
});
afterAll(() => Promise.all([mesh.close(), ...relays.map((relay) => relay.close())]));

const readLease = () => a.withStore((db) => db.collection('leases').findOne({ _id: tickLeaseKey }));

async function expectDelivered(file) {
  await until('the backlog is empty', async () => (await a.tick()).ran && (await a.status()).backlog === 0);
  for (const peer of peers) {
    await until('the file is complete', async () => {
      await a.tick();
      return (await peer.files()).some(({ id }) => id === file.id);
    });
    expect(await peer.content(file.id)).toEqual(file.bytes);
  }
}

/** A further process of a, in the middle of a tick that has a backlog to send. */
async function inMidTick(filename, lease) {
  const file = randomFile(filename, 30);
  const [twin] = await Promise.all([processOfA(lease), send(a, file)]);
  const call = openUpload(`${twin.url}/sync-tick`).end();
  await until('the tick is sending', () => wire.fragments.length > 0);
  return { file, twin, call };
}

test('twenty simultaneous ticks, over two processes of one node, send each fragment once', async () => {
  const file = randomFile('twenty', 100);
  const [twin] = await Promise.all([processOfA('1h'), send(a, file)]);
  onTestFinished(() => twin.process.kill());
  const replies = [];
  const ticks = Array.from({ length: 20 }, async (_, i) => replies.push(await [a, twin][i % 2].tick()));
  await until('all but one have answered', () => replies.length >= 19);
  expect(replies).toEqual(Array(19).fill({ ran: false }));
  wire.hold = false;
  await Promise.all(ticks);
  while (replies.at(-1).more) replies.push(await a.tick());

  expect(replies.reduce((sum, { sent = 0 }) => sum + sent, 0)).toBe(200);
  await expectDelivered(file);
  expect(wire.fragments).toHaveLength(200);
  expect(new Set(wire.fragments).size).toBe(200);
  const { fragments } = await a.json(`/files/${file.id}/fragments`);
  expect(fragments).toEqual(Array(100).fill(expect.objectContaining({ synced: true, instancesSynced: ['b', 'c'] })));
});

test('a tick killed mid-run is taken over when its lease ends, and no sooner', async () => {
  const { file, twin } = await inMidTick('killed', '2s');
  await twin.process.kill();
  const { expiresAt, fence } = await readLease();
  wire.hold = false;
  await until('another process takes over', async () => (await a.tick()).ran);
  const taken = await readLease();
  expect(taken.fence).toBe(fence + 1);
  expect(taken.expiresAt.getTime()).toBeGreaterThan(expiresAt.getTime());
  await expectDelivered(file);
});

test.each([
  ['its caller waits', () => undefined],
  ['its caller has gone', (call) => call.destroy()],
])('SIGTERM in mid-tick ends the process and gives up the lease when %s', async (name, prepare) => {
  const { file, twin, call } = await inMidTick(name, '1h');
  prepare(call);
  expect(await a.tick()).toEqual({ ran: false });
  // A process that overruns its time to stop exits with 1.
  expect(await twin.process.stop()).toBe(0);
  wire.hold = false;
  expect(await a.tick()).toMatchObject({ ran: true });
  await expectDelivered(file);
});
