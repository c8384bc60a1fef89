import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { KiB, MiB } from '../../../shared/base/limits.ts';
import { encodeJsonFragment } from '../../../shared/protocol/json-fragment.ts';
import { dropFile, heldIn, sha256, sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh, type NodeProcess } from '../../support/mesh.ts';
import { until } from '../../support/wait.ts';
import { Cluster, directly, shardStore } from './cluster.ts';

// The tests follow one set of files from their drop to their deletion.
const dropped = new Map([
  ['large.bin', randomBytes(30 * MiB + 5)],
  ['empty', Buffer.alloc(0)],
  ...Array.from({ length: 40 }, (_, i) => [`small/${i}.bin`, randomBytes(100 + i)]),
]);
const posted = Array.from({ length: 8 }, () => randomBytes(20 * KiB));
const fileCount = dropped.size + 1;
const fragmentCount = 31 + 1 + 40 + posted.length;

const cluster = new Cluster();
let shards = [];
let mesh: Mesh;
let first: NodeProcess;
let second: NodeProcess;
let peer: NodeProcess;

beforeAll(async () => {
  const sharded = await cluster.sharded();
  shards = sharded.shards;
  mesh = await Mesh.start([`mongodb://${sharded.host}/dropmesh_a`, freshDatabase(inject('mongoUri'))]);
  [first, peer] = mesh.nodes;
  second = await mesh.twin(first);
  await shardStore(first.uri);
}, 180_000);

afterAll(() => Promise.all([mesh?.close(), cluster.close()]));

/** Asked of each shard itself, not of mongos. */
function countsOf(name) {
  return Promise.all(
    shards.map((shard) => directly(shard, 'dropmesh_a', (db) => db.collection(name).countDocuments())),
  );
}

async function totalOf(name) {
  const [one, other] = await countsOf(name);
  return one + other;
}

function post(node, filename, index, bytes) {
  const head = { producer: 'p2', filename, timestamp: 1_700_000_000_000, total: posted.length };
  return node.post('/ingest', encodeJsonFragment(head, index, bytes));
}

async function idOf(filename) {
  return (await first.files({ filename }))[0].id;
}

async function changesOf(node, after = '') {
  const changes = [];
  for (;;) {
    const page = await node.json(`/changes?${new URLSearchParams({ after, limit: 10 })}`);
    if (page.changes.length === 0) return { changes, after };
    changes.push(...page.changes.map(({ type, id }) => `${type} ${id}`));
    after = page.next;
  }
}

test("a watcher's files land on both shards, and read back identical from both processes", async () => {
  const folder = mesh.folder();
  for (const [filename, bytes] of dropped) dropFile(folder, filename, bytes);
  // One copy, so that the peer gets its own from a tick.
  const watcher = mesh.watch(folder, { nodes: `${first.url},${second.url}`, copies: 1 });
  await until('the originals are gone', () => sourcesIn(folder).length + heldIn(folder).length === 0, 120_000);
  await watcher.stop();

  expect((await first.json('/tree/')).folders).toEqual(['p1']);
  expect(await first.json('/tree/p1/')).toMatchObject({
    folders: ['small'],
    files: [{ name: 'empty' }, { name: 'large.bin' }],
  });
  const small = [...dropped.keys()].filter((name) => name.startsWith('small/')).sort();
  expect((await second.json('/tree/p1/small/?limit=30')).files.map(({ filename }) => filename)).toEqual(
    small.slice(0, 30),
  );
  expect(Buffer.from(await (await first.request('/tree/p1/small/7.bin')).arrayBuffer())).toEqual(
    dropped.get('small/7.bin'),
  );

  for (const node of [first, second]) {
    const files = await node.files();
    expect(files.map(({ filename }) => filename).sort()).toEqual([...dropped.keys()].sort());
    for (const { id, filename } of files) expect(await node.contentHash(id)).toBe(sha256(dropped.get(filename)));
  }
  for (const name of ['files', 'fragments', 'blobs']) expect(await countsOf(name), name).not.toContain(0);
});

test('both shards keep blobs without compressing them again', async () => {
  for (const shard of shards) {
    const options = await directly(shard, 'dropmesh_a', (db) => db.collection('blobs').options());
    expect(options.storageEngine.wiredTiger.configString).toContain('block_compressor=none');
  }
});

test('every write can be repeated, through both processes at once, and other bytes are a 409', async () => {
  const everywhere = (bytesOf) =>
    Promise.all(
      [first, second].flatMap((node) =>
        posted.map(async (bytes, i) => (await post(node, 'posted.bin', i + 1, bytesOf(bytes))).status),
      ),
    );
  for (let round = 0; round < 2; round++) expect(new Set(await everywhere((bytes) => bytes))).toEqual(new Set([200]));
  expect(new Set(await everywhere(({ length }) => randomBytes(length)))).toEqual(new Set([409]));

  await until('a tick has completed the file', async () => (await first.tick()) && idOf('posted.bin'));
  expect(await second.contentHash(await idOf('posted.bin'))).toBe(sha256(Buffer.concat(posted)));
  expect(await Promise.all(['files', 'fragments', 'blobs'].map(totalOf))).toEqual([fileCount, fragmentCount, 30 + 8]);
});

test('a Range over fragments of both shards is that slice', async () => {
  const [start, end] = [MiB - 3, 25 * MiB + 7];
  const headers = { range: `bytes=${start}-${end}` };
  const response = await second.request(`/files/${await idOf('large.bin')}/content`, { headers });
  expect(response.status).toBe(206);
  expect(sha256(Buffer.from(await response.arrayBuffer()))).toBe(
    sha256(dropped.get('large.bin').subarray(start, end + 1)),
  );
});

test('lists page across the shards in one order', async () => {
  const files = await second.files({ limit: 7 });
  expect(files).toHaveLength(fileCount);
  expect(files).toEqual(await first.files());
  const times = files.map(({ storedAt }) => storedAt);
  expect(times).toEqual(times.toSorted().reverse());
  expect(await first.files({ prefix: 'small/', limit: 7 })).toHaveLength(40);
  const { fragments } = await first.json(`/files/${await idOf('large.bin')}/fragments`);
  expect(fragments.map(({ index }) => index)).toEqual(Array.from({ length: 31 }, (_, i) => i + 1));
});

test('/status, /stats and /usage count both shards', async () => {
  const status = await second.status();
  expect(status.storeId).toBe((await first.status()).storeId);
  expect(status.storedBytes).toBeGreaterThan(30 * MiB);
  expect(status.freeBytes).toBeGreaterThan(0);
  expect(status.producers.map(({ name }) => name)).toEqual(['p1', 'p2']);
  const rows = await first.json('/stats');
  expect(rows.reduce((sum, { count }) => sum + count, 0)).toBe(fragmentCount);
  for (const query of ['', 'producer=p1', 'prefix=large']) {
    const files = await first.files(Object.fromEntries(new URLSearchParams(query)));
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    expect(bytes).toBeGreaterThan(0);
    expect((await second.json(`/usage?${query}`)).total.stored).toEqual({ files: files.length, bytes });
  }
});

test('the mesh converges: ticks of both processes bring every file to the peer', async () => {
  await mesh.converge(fileCount, [first, second, peer]);
  expect(await peer.withStore((db) => db.collection('fragments').countDocuments())).toBe(fragmentCount);
  expect(await peer.contentHash(await idOf('large.bin'))).toBe(sha256(dropped.get('large.bin')));
});

test("the mesh converges: the peer's own file reaches the shards", async () => {
  for (const [i, bytes] of posted.entries()) expect((await post(peer, 'peer.bin', i + 1, bytes)).status).toBe(200);
  await mesh.converge(fileCount + 1, [first, second, peer]);
  expect(await totalOf('fragments')).toBe(fragmentCount + posted.length);
  expect(await second.contentHash(await idOf('peer.bin'))).toBe(sha256(Buffer.concat(posted)));
});

test('deleted stays deleted, the bytes leave both shards, and /changes tells each event once', async () => {
  const ids = (await first.files()).map(({ id }) => id);
  const [one, other] = await Promise.all([changesOf(first), changesOf(second)]);
  expect(one.changes.toSorted()).toEqual(ids.map((id) => `complete ${id}`).sort());
  expect(other).toEqual(one);

  for (const [i, id] of ids.entries()) expect((await [first, second][i % 2].purge(id)).status).toBe(204);
  await until('the shards hold no bytes', async () => {
    await Promise.all([first.tick(), peer.tick()]);
    return (await totalOf('fragments')) + (await totalOf('blobs')) === 0;
  });
  expect((await second.status()).storedBytes).toBeLessThan(MiB);
  expect((await second.request(`/files/${ids[0]}/content`)).status).toBe(410);
  expect((await post(second, 'posted.bin', 1, posted[0])).status).toBe(410);
  expect(await peer.files()).toEqual([]);
  expect((await changesOf(second, one.after)).changes.sort()).toEqual(ids.map((id) => `deleted ${id}`).sort());
});
