import { randomBytes } from 'node:crypto';
import { expect, inject, onTestFinished, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { dropFile, heldIn, sha256, sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { until } from '../../support/wait.ts';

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
