import { beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { KiB } from '../../../shared/base/limits.ts';
import { dropFile, heldIn, sha256, sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { runDropmesh } from '../../support/process.ts';
import { randomFile, send } from '../../support/requests.ts';
import { until } from '../../support/wait.ts';
import { runTask } from '../../tasks/support.ts';
import { Folder, keyIn } from '../places.ts';
import { buildRelease } from './release.ts';

const largeFile = (name) => randomFile(name, 3, 40 * KiB);

async function expectWhole(node, files) {
  for (const { id, bytes } of files) expect(await node.contentHash(id)).toBe(sha256(bytes));
}

function dump(node) {
  const read = async (one) => [one.collectionName, [await one.indexes(), await one.find().toArray()]];
  return node.withStore(async (db) => Object.fromEntries(await Promise.all((await db.collections()).map(read))));
}

describe('a381db7, which keeps all bytes in MongoDB', () => {
  let old: string;
  beforeAll(() => {
    old = buildRelease('a381db7');
  });

  async function start(count, releases) {
    const uris = Array.from({ length: count }, () => freshDatabase(inject('mongoUri')));
    const mesh = await Mesh.start(uris, { releases });
    onTestFinished(() => mesh.close());
    const folder = new Folder(mesh.folder());
    return { mesh, folder, flags: ['--blobs', folder.target, '--blob-key', keyIn(mesh.folder())] };
  }

  test('takes back a store whose folder has only been stamped, and hands it over again', async () => {
    const { mesh, folder, flags } = await start(1);
    const [a] = mesh.nodes;
    const [large, deleted, small, later, last] = [
      ...['l', 'd'].map(largeFile),
      randomFile('s'),
      ...['x', 'y'].map(largeFile),
    ];
    for (const file of [large, deleted]) await send(a, file);
    await a.restart(flags);
    await send(a, small);
    await a.delete(deleted.id);
    await Promise.all([a.tick(), a.taskTick()]);
    const { storeId } = await a.status();
    expect(folder.keys()).toEqual([`${storeId}/stamp.json`]);

    await a.restart([], old);
    await send(a, later);
    await mesh.converge(3);
    await expectWhole(a, [large, small, later]);
    expect(await a.status()).toMatchObject({ storeId, peers: [], damaged: [] });
    expect((await a.request(`/files/${deleted.id}/content`)).status).toBe(410);

    await a.restart(flags);
    await send(a, last);
    // The third is in the trash, which the old release has left alone.
    expect(await runTask(a, 'move-blobs')).toMatchObject({ failed: 0, outcomes: { moved: 3 } });
    const { id } = await a.json(`/files/${deleted.id}/restore`, { method: 'POST' });
    await expectWhole(a, [large, small, later, last, { ...deleted, id }]);
  });

  test('refuses a store of format 2, and changes nothing', async () => {
    const { mesh, folder, flags } = await start(1);
    const [[a], file] = [mesh.nodes, largeFile('f')];
    await send(await a.restart(flags), file);
    await a.process.stop();
    const before = [await dump(a), folder.keys()];

    const refusal = await runDropmesh(a.args, { release: old });
    expect(refusal).toEqual({ code: 1, output: expect.stringMatching(/format 2.*upgrade dropmesh/) });
    expect([await dump(a), folder.keys()]).toEqual(before);
    await expectWhole(await a.restart(flags), [file]);
  });

  test('exchanges files, repairs and deletions with a node that has an encrypted folder', async () => {
    const { mesh, folder, flags } = await start(2, { b: old });
    const [a, b] = mesh.nodes;
    await a.restart(flags);
    const sources = [a, b].map((node) => ({ node, drop: mesh.folder(), bytes: largeFile('').bytes }));
    for (const { node, drop, bytes } of sources) {
      dropFile(drop, node.name, bytes);
      expect(await mesh.watch(drop, { nodes: node.url, copies: 2, once: true }).exited).toBe(0);
      expect([...sourcesIn(drop), ...heldIn(drop)]).toEqual([]);
    }
    await mesh.converge(2);
    const files = (await a.files()).map(({ id, filename }) => ({ id, ...sources['ab'.indexOf(filename)] }));
    const blobs = await folder.blobs();
    expect(blobs).toHaveLength(2);

    await folder.flipBit(
      blobs.find((key) => key.includes(files[0].id)),
      100,
    );
    await b.withStore((db) => flipStoredBit(db, files[1].id));
    for (const node of [a, b]) await expectWhole(node, files);
    await mesh.converge(2);
    await b.process.stop();
    await expectWhole(a, files);

    await b.withStore((db) => db.dropDatabase());
    await b.start();
    await mesh.converge(2);
    await a.process.stop();
    await expectWhole(b, files);

    await a.restart([...flags, '--trash', 0]);
    for (const [i, node] of [a, b].entries()) expect((await node.delete(files[i].id)).status).toBe(204);
    await mesh.converge(0);
    await until('the folder is empty', async () => (await a.tick()) && (await folder.blobs()).length === 0);
  });
});
