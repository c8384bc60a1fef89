import { expect, inject, onTestFinished, test } from 'vitest';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { randomFile, send } from '../support/requests.ts';

test('ingest, sync-tick and sync-receive each run alone, and together carry a file to a peer', async () => {
  const mesh = new Mesh();
  onTestFinished(() => mesh.close());
  const [a, b] = ['a', 'b'].map((name) => ({ name, uri: freshDatabase(inject('mongoUri')) }));
  // The fragments are too large for b to take from a producer, which must not keep them from it.
  const alone = (node, name) => mesh.twin(node, ['--functions', name, '--max-fragment', node === b ? 10 : 100]);
  const [receive, files] = await Promise.all([alone(b, 'sync-receive'), alone(b, 'files')]);
  a.peers = `b=${receive.url}`;
  const [ingest, tick] = await Promise.all([alone(a, 'ingest'), alone(a, 'sync-tick')]);

  const file = randomFile('alone', 3);
  expect((await send(ingest, file)).receipt.stores).toHaveLength(1);
  expect(await files.files()).toEqual([]);
  expect(await tick.tick()).toMatchObject({ ran: true, sent: 3 });
  expect(await files.content(file.id)).toEqual(file.bytes);
  const { fragments } = await files.json(`/files/${file.id}/fragments`);
  expect(fragments[0]).toMatchObject({ synced: true, syncedFromConsumer: 'a' });

  const routes = ['POST /ingest', 'POST /sync-receive', 'POST /sync-tick', 'GET /files', 'GET /status'];
  const servedBy = async (node) => {
    const replies = routes.map((route) => node.request(route.split(' ')[1], { method: route.split(' ')[0] }));
    const statuses = (await Promise.all(replies)).map(({ status }) => status);
    return routes.filter((_, i) => statuses[i] !== 404);
  };
  expect(await Promise.all([ingest, receive, tick, files].map(servedBy))).toEqual(routes.slice(0, 4).map((r) => [r]));
});
