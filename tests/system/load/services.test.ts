import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { workFolder } from '../../cli/support.ts';
import { clientOf } from '../../functions/services/support.ts';
import { dropFile, sha256, sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh, NodeProcess } from '../../support/mesh.ts';
import { Mongod } from '../../support/mongod.ts';
import { reservePort } from '../../support/ports.ts';
import { Process } from '../../support/process.ts';
import { until } from '../../support/wait.ts';
import { notes } from './programs/notes.mjs';

const database = () => freshDatabase(inject('mongoUri'));

async function startMesh(uris, options) {
  const mesh = await Mesh.start(uris, options);
  onTestFinished(() => mesh.close());
  return mesh;
}

test('eight processes contend for a lock, three are killed with it: one unexpired grant, and rising fences', async () => {
  const mesh = await startMesh([database(), database(), database()]);
  const contenders = Array.from({ length: 8 }, (_, i) => {
    const args = [
      'tests/system/load/programs/contender.mjs',
      mesh.nodes[i % 3].url,
      `owner-${i}`,
      String(i < 3 ? 2 + i : 0),
    ];
    return new Process(process.execPath, args).start();
  });
  mesh.processes.push(...contenders);
  await Promise.all(contenders.slice(0, 3).map((victim) => victim.says(/"keeps":true/).then(() => victim.kill())));
  const seen = contenders.map(({ logs }) => logs.length);
  await until('the others have each had it ten times since', () =>
    contenders.slice(3).every(({ logs }, i) => logs.length >= seen[i + 3] + 20),
  );
  await Promise.all(contenders.map((contender) => contender.kill()));

  const lines = contenders.flatMap(({ logs }) => logs);
  const grants = lines.filter(({ owner }) => owner).sort((x, y) => x.fence - y.fence);
  const leftAt = new Map(lines.filter(({ owner }) => !owner).map(({ fence, leftAt }) => [fence, leftAt]));
  expect(new Set(grants.map(({ fence }) => fence)).size).toBe(grants.length);
  for (const [i, next] of grants.slice(1).entries()) {
    const endedAt = Math.min(leftAt.get(grants[i].fence) ?? Infinity, Date.parse(grants[i].expiresAt));
    expect(Date.parse(next.expiresAt) - next.leaseMs, `fence ${next.fence}`).toBeGreaterThanOrEqual(endedAt);
  }
  expect(grants.filter(({ keeps }) => keeps)).toHaveLength(3);
});

test('1,000 outbox calls to a node that is down all arrive, though the caller and its mongod are killed', async () => {
  const mongod = await Mongod.start();
  onTestFinished(() => mongod.remove());
  const env = { NOTES: join(workFolder(), 'notes') };
  writeFileSync(env.NOTES, '');
  const flags = ['--plugin', 'tests/system/load/programs/notes.mjs', '--lease', '1s'];
  const mesh = await startMesh([freshDatabase(mongod.uri), database()], { flags, env });
  const [a, b] = mesh.nodes;
  await b.process.kill();
  mesh.run(['tick', '--nodes', a.url, '--every', '200ms']);
  const numbers = Array.from({ length: 1000 }, (_, i) => i);
  for (const half of [numbers.slice(0, 500), numbers.slice(500)]) {
    await Promise.all(half.map((number) => clientOf(a).service(notes, { node: 'b' }).add(number)));
    await Promise.all([a.process.kill(), mongod.kill()]);
    await mongod.start().ready();
    await a.start();
  }
  expect((await a.status()).outbox).toMatchObject([{ target: 'node:b', waiting: 1000, parked: 0 }]);
  await b.start();
  await until('the outbox is empty', async () => (await a.status()).outbox.length === 0);
  const arrived = new Set(readFileSync(env.NOTES, 'utf8').trim().split('\n').map(Number));
  expect([...arrived].sort((x, y) => x - y)).toEqual(numbers);
});

test('a fourth node joins a mesh under load, and ends with every file', async () => {
  const mesh = await startMesh([database(), database(), database()], { env: { DROPMESH_TOKEN: 'secret' } });
  const folder = mesh.folder();
  onTestFinished(() => rmSync(`${folder}.draft`, { force: true }));
  mesh.run(['tick', '--nodes', mesh.urls, '--every', '500ms']);
  mesh.watch(folder);
  const hashes = new Map();
  const dropSome = () => {
    for (let i = 0; i < 10; i++) {
      const [name, bytes] = [`file-${hashes.size}`, randomBytes(hashes.size % 100 === 0 ? 3_000_000 : 2000)];
      dropFile(folder, name, bytes);
      hashes.set(name, sha256(bytes));
    }
    return hashes.size;
  };
  await until('the load is on', async () => dropSome() && (await mesh.nodes[0].files()).length >= 200);

  const port = await reservePort();
  const flags = ['--join', mesh.nodes[1].url, '--advertise', `http://127.0.0.1:${port}`];
  const d = new NodeProcess({ name: 'd', port, uri: database(), flags, env: mesh.env });
  mesh.processes.push(d.process.start());
  await until('it has joined', () => dropSome() && /joined the mesh of a, b, c, d/.test(d.process.output));
  const before = hashes.size;
  await until('more has been dropped', () => dropSome() >= before + 300);

  await until('the folder is empty', () => sourcesIn(folder).length === 0);
  await until('d has every file', async () => (await d.files()).length === hashes.size, 120_000);
  for (const node of mesh.nodes) expect((await node.status()).peers.map(({ name }) => name)).toContain('d');
  await Promise.all(mesh.nodes.map((node) => node.process.kill()));
  for (const { id, filename } of await d.files()) expect(await d.contentHash(id)).toBe(hashes.get(filename));
});
