import { createHash, randomBytes } from 'node:crypto';
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { dropFile, heldIn, sha256, sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { startMinio } from '../../support/s3-servers.ts';
import { until } from '../../support/wait.ts';
import { Bucket, keyIn } from '../places.ts';

function* contents() {
  yield ['random.bin', randomBytes(300 * MiB)];
  yield ['notes.txt', Array.from({ length: 100_000 }, (_, i) => `line ${i}: größer, 大きい\n`).join('')];
  yield ['empty', ''];
  for (let i = 0; i < 500; i++) yield [`run ${i % 7}/part-${i % 3}/${i}.dat`, randomBytes(1 + i * 8)];
}

test('a large, a text, an empty and 500 small files leave the folder and read back from each node alone', async () => {
  const mesh = await Mesh.start([1, 2, 3].map(() => freshDatabase(inject('mongoUri'))));
  onTestFinished(() => mesh.close());
  const folder = mesh.folder();
  const clients = [mesh.watch(folder), mesh.run(['tick', '--nodes', mesh.urls, '--every', '500ms'])];
  const dropped = {};
  for (const [filename, bytes] of contents()) {
    dropFile(folder, filename, bytes);
    dropped[filename] = sha256(bytes);
  }

  await until('the sources are gone', () => sourcesIn(folder).length + heldIn(folder).length === 0, 120_000);
  for (const node of mesh.nodes) {
    await until(`${node.name} lists every file`, async () => (await node.files()).length === 503, 120_000);
  }
  expect(await Promise.all(clients.map((client) => client.stop()))).toEqual([0, 0]);

  for (const node of mesh.nodes) {
    await Promise.all(mesh.nodes.filter((other) => other !== node).map((other) => other.process.stop()));
    if (!node.process.alive) await node.start();
    const read = {};
    const files = await node.files();
    const reader = async () => {
      for (let file = files.pop(); file; file = files.pop()) read[file.filename] = await node.contentHash(file.id);
    };
    await Promise.all([reader(), reader(), reader(), reader()]);
    expect(read).toEqual(dropped);
  }
}, 300_000);

const largeMiB = Number(process.env.LARGE_FILE_MIB || 600);

test(`${largeMiB} MiB go to a bucket, encrypted, and come back, with the node under 300 MiB`, {
  timeout: 400 * largeMiB,
}, async () => {
  const s3 = await startMinio();
  onTestFinished(() => s3.remove());
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], { env: s3.env });
  onTestFinished(() => mesh.close());
  const [[node], folder, bucket, hash] = [mesh.nodes, mesh.folder(), await Bucket.on(s3), createHash('sha256')];
  await node.restart(['--blobs', bucket.target, '--blob-key', keyIn(mesh.folder())]);
  for (let i = 0; i < largeMiB; i++) {
    const piece = randomBytes(MiB);
    hash.update(piece);
    appendFileSync(join(folder, 'large'), piece);
  }

  expect(await mesh.watch(folder, { once: true }).exited).toBe(0);
  const [[file], { places }, sent] = [await node.files(), await node.status(), hash.digest('hex')];
  expect([sourcesIn(folder), await node.contentHash(file.id)]).toEqual([[], sent]);
  expect(places[0].bytes).toBeGreaterThan(largeMiB * MiB);
  const peakKiB = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${node.process.child.pid}/status`, 'utf8'))[1]);
  console.log(`SHA-256 ${sent}, peak memory: ${Math.round(peakKiB / 1024)} MiB`);
  expect(peakKiB / 1024).toBeLessThan(300);
});
