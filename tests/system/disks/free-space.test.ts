import { statfsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { Mesh } from '../../support/mesh.ts';
import { Mongod } from '../../support/mongod.ts';
import { randomFile, send } from '../../support/requests.ts';
import { until } from '../../support/wait.ts';
import { Disk } from './disk.ts';

test('the space of deleted files is free once the file system has it, which compact brings about', async () => {
  const disk = new Disk(600 * MiB);
  const mongod = await Mongod.start([], disk.path);
  onTestFinished(() => mongod.kill());
  const mesh = await Mesh.start([`${mongod.uri}/store`]);
  onTestFinished(() => mesh.close());
  const [node] = mesh.nodes;
  const checkpoint = () => node.withStore((db) => db.admin().command({ fsync: 1 }));
  const onDisk = () => statfsSync(disk.path).bavail * statfsSync(disk.path).bsize;

  // The last one stays, so that MongoDB cannot simply cut its file short.
  const files = Array.from({ length: 21 }, (_, i) => randomFile(`${i}`, 8, MiB));
  for (const file of files) await send(node, file).then(checkpoint);
  for (const { id } of files.slice(0, -1)) await node.purge(id);
  await until('MongoDB has room for reuse', async () => {
    await node.tick().then(checkpoint);
    return (await node.withStore((db) => db.command({ dbStats: 1, freeStorage: 1 }))).freeStorageSize > 100 * MiB;
  });
  const { freeBytes } = await node.status();
  // Journal files come and go meanwhile.
  expect(Math.abs(freeBytes - onDisk())).toBeLessThan(45 * MiB);

  await node.withStore((db) => db.command({ compact: 'blobs' }));
  expect((await node.status()).freeBytes - freeBytes).toBeGreaterThan(80 * MiB);
});
