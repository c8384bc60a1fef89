import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from 'vitest';
import { KiB } from '../../../shared/base/limits.ts';
import { clientOf } from '../../functions/services/support.ts';
import { sha256 } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { randomFile, send } from '../../support/requests.ts';
import { startMinio } from '../../support/s3-servers.ts';
import { Fatal, until } from '../../support/wait.ts';
import { finish } from '../../tasks/support.ts';
import { Bucket, Folder, keyIn } from '../places.ts';

let s3: Awaited<ReturnType<typeof startMinio>>;
beforeAll(async () => {
  s3 = await startMinio();
});
afterAll(() => s3?.remove());

/** One node without peers, so that no loss can be made good. */
async function site() {
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], { env: s3.env });
  onTestFinished(() => mesh.close());
  const [[node], key] = [mesh.nodes, keyIn(mesh.folder())];
  const mongo = { target: 'mongo', blobs: () => node.withStore((db) => db.collection('blobs').distinct('_id')) };
  const places = { mongo, folder: new Folder(mesh.folder()), bucket: await Bucket.on(s3) };
  const flagsFor = ({ target }) => ['--blobs', target, '--blob-key', key, '--lease', '1s', '--tick-time', '1s'];
  return { mesh, node, places, flagsFor };
}

/** `until` looks too seldom to catch a move in its course. */
const closely = { interval: 5, timeout: 45_000 };

const newFile = () => randomFile(crypto.randomUUID(), 4, 20 * KiB);

async function expectWhole(node, files) {
  for (const { id, bytes } of files) expect(await node.contentHash(id)).toBe(sha256(bytes));
}

/** Only a connection that fails is tried again. Any answer must be the right one. */
function despiteKills(request) {
  const unlessCut = (error) => Promise.reject(error instanceof TypeError ? error : new Fatal(error.message));
  return until('the node answers', () => request().then(() => true, unlessCut));
}

/** Sends new files, reads old ones and ticks, until the function that it returns is called. */
function keepBusy(nodes, files) {
  let [busy, turn] = [true, 0];
  const repeat = async (work) => {
    while (busy) await work(nodes[turn++ % nodes.length]);
  };
  // The next move has to take each new file along, so without a bound a slow machine would get ever more to do.
  const enough = files.length + 30;
  const working = Promise.all([
    repeat(async (node) => {
      const file = files.length < enough && newFile();
      if (file) await despiteKills(async () => expect((await send(node, file)).receipt).toBeDefined());
      if (file) files.push(file);
      else await sleep(200);
      for (let i = 0; i < 8; i++) await despiteKills(() => expectWhole(node, [files[(turn++ * 7) % files.length]]));
    }),
    ...nodes.map((node) => repeat(() => despiteKills(() => node.taskTick()))),
  ]);
  working.catch(() => undefined);
  const stop = () => {
    busy = false;
    return working;
  };
  onTestFinished(() => void stop());
  return stop;
}

async function expectMoved(node, task, source, files, strays) {
  expect(await finish(node, task)).toMatchObject({ state: 'done', failed: 0 });
  expect((await source.blobs()).filter((key) => !strays.includes(key))).toEqual([]);
  await expectWhole(node, files);
  expect(await node.status()).toMatchObject({ damaged: [], leftInMongo: false });
}

/** A kill between a blob's write and its record leaves it to the collector, which waits for an hour. */
async function unnamedIn(node, place) {
  const records = await node.withStore((db) => db.collection('fragments').find().toArray());
  const names = records.map(({ _id, blob }) => blob?.key ?? _id);
  return (await place.blobs()).filter((key) => !names.some((name) => key.includes(name)));
}

test.for([
  ['mongo', 'folder', 'bucket', 'mongo'],
  ['mongo', 'bucket', 'folder', 'mongo'],
])(
  'move-blobs from %s to %s to %s to %s loses nothing to kills, amid uploads and reads',
  { timeout: 400_000 },
  async (route) => {
    const { node, places, flagsFor } = await site();
    const files = Array.from({ length: 60 }, newFile);
    for (const file of files) await send(node, file);

    for (const leg of [1, 2, 3]) {
      const [source, target] = [places[route[leg - 1]], places[route[leg]]];
      await node.restart(flagsFor(target));
      const strays = await unnamedIn(node, source);
      const task = await clientOf(node).startTask({ type: 'move-blobs', concurrency: 1 });
      const stop = keepBusy([node], files);
      const left = async () => (await source.blobs()).length;
      for (let kills = 0; kills < 3; kills++) {
        const before = await left();
        await expect.poll(left, closely).toBeLessThan(before);
        await node.process.kill();
        expect(await left(), 'the kill came in mid-move').toBeGreaterThan(strays.length);
        await node.start();
      }
      // The move shares its node with all that keeps it busy.
      await finish(node, task, 120_000);
      await stop();
      await expectMoved(node, task, source, files, strays);
    }
  },
);

test('two processes of a node share a folder, then a bucket, and one ends the move that the other dies in', async () => {
  const { mesh, node, places, flagsFor } = await site();
  const { folder, bucket } = places;
  await node.restart(flagsFor(folder));
  const twin = await mesh.twin(node, flagsFor(folder));
  const files = Array.from({ length: 60 }, newFile);
  // Each file reaches both at once, from the folder's first use on.
  for (const file of files) await Promise.all([send(node, file), send(twin, file)]);
  expect(await unnamedIn(node, folder)).toEqual([]);
  for (const one of [node, twin]) await expectWhole(one, files);

  // One still has the old flags, and reads from a bucket that it was never told of.
  await node.restart(flagsFor(bucket));
  files.push(newFile());
  await send(node, files.at(-1));
  await expectWhole(twin, files.slice(-1));

  await twin.restart(flagsFor(bucket));
  const task = await clientOf(node).startTask({ type: 'move-blobs' });
  const stop = keepBusy([twin], files);
  const ticking = until('it dies', () =>
    node.taskTick().then(
      () => false,
      () => true,
    ),
  );
  await expect.poll(async () => (await folder.blobs()).length, closely).toBeLessThan(55);
  await node.process.kill();
  expect(await folder.blobs(), 'the kill came in mid-move').not.toEqual([]);
  await Promise.all([ticking, finish(twin, task)]);
  await stop();
  await expectMoved(twin, task, folder, files, []);
  await expectWhole(await node.start(), files);
});
