import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { encodeJsonFragment } from '../../../shared/protocol/json-fragment.ts';
import { dropFile, heldIn, sha256, sourcesIn } from '../../support/files.ts';
import { Mesh } from '../../support/mesh.ts';
import { Relay } from '../../support/relay.ts';
import { until } from '../../support/wait.ts';
import { Cluster, primaryOf } from './cluster.ts';

const cluster = new Cluster();
let mesh: Mesh;
let members = [];
let processes = [];
let relays = [];

beforeAll(async () => {
  const set = await cluster.replicaSet('rs', 3);
  members = set.members;
  mesh = await Mesh.start([`mongodb://${set.hosts}/dropmesh_a?replicaSet=rs`]);
  processes = [mesh.nodes[0], await mesh.twin(mesh.nodes[0])];
  relays = await Promise.all(processes.map(({ url }) => Relay.start(url)));
}, 180_000);

afterAll(() => Promise.all([mesh?.close(), cluster.close(), ...relays.map((relay) => relay.close())]));

test('nothing is lost when the primary is killed in mid-upload: the file is stored once and identical', async () => {
  const [folder, total] = [mesh.folder(), 48];
  const bytes = randomBytes(total * MiB);
  const { storeId } = await processes[0].status();
  const primary = await primaryOf(members);
  let [sent, stored, sentAtKill] = [0, 0, 0];
  for (const relay of relays) {
    relay.intercept = async ({ body }, forward) => {
      const isPass = body.length > MiB;
      if (isPass) sent += body.length;
      const reply = await forward();
      // Further passes are in flight at this moment.
      if (isPass && reply.status === 200 && ++stored === 3) {
        sentAtKill = sent;
        await primary.kill();
      }
      return reply;
    };
  }
  dropFile(folder, 'large.bin', bytes);
  mesh.watch(folder, { nodes: relays.map(({ url }) => url).join(',') });
  await until('the original is gone', () => sourcesIn(folder).length + heldIn(folder).length === 0, 150_000);

  expect(await primary.exited).toBe('SIGKILL');
  expect(sentAtKill).toBeLessThan(bytes.length);
  for (const node of processes) {
    await node.healthy();
    const files = await node.files();
    expect(files).toMatchObject([{ filename: 'large.bin', total, sha256: sha256(bytes) }]);
    expect(await node.contentHash(files[0].id)).toBe(sha256(bytes));
    expect((await node.status()).storeId).toBe(storeId);
  }
  const count = (name) => processes[0].withStore((db) => db.collection(name).countDocuments());
  expect(await Promise.all(['files', 'fragments', 'blobs'].map(count))).toEqual([1, total, total]);
});

test('an acknowledgement means a majority: a primary on its own gives none, and the node recovers', async () => {
  const head = { producer: 'p2', filename: 'alone.txt', timestamp: 1_700_000_000_000, total: 1 };
  const post = (node) => node.post('/ingest', encodeJsonFragment(head, 1, Buffer.from('alone')));
  const primary = await primaryOf(members);
  const others = members.filter((member) => member !== primary);
  await Promise.all(others.map((member) => member.kill()));
  expect((await post(processes[0])).status).toBe(503);

  for (const member of others) member.start();
  await until('the fragment is taken', async () => (await post(processes[1])).ok, 150_000);
  expect(members.filter(({ alive }) => alive)).toHaveLength(3);
  await processes[0].healthy();
  const files = await processes[0].files({ producer: 'p2' });
  expect(files).toHaveLength(1);
  expect(String(await processes[0].content(files[0].id))).toBe('alone');
});
