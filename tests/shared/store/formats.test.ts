import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BSON } from 'mongodb';
import { expect, inject, onTestFinished, test } from 'vitest';
import { fileId } from '../../../shared/protocol/file.ts';
import { encodeJsonFragment } from '../../../shared/protocol/json-fragment.ts';
import { formatVersion } from '../../../shared/store/documents.ts';
import { sha256 as hashOf, heldIn, sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { withMongo } from '../../support/mongod.ts';
import { runTask } from '../../tasks/support.ts';

const fixtures = fileURLToPath(new URL('../../fixtures', import.meta.url));
const formats = readdirSync(fixtures).filter((name) => name.startsWith('format-'));

test("today's format has a fixture", () => {
  expect(formats).toContain(`format-${formatVersion}`);
});

/** Node a has the fixture's store, and its blob folders under another path than they had. Node b is empty. */
async function open(format) {
  const read = (name) => readFileSync(join(fixtures, format, name), 'utf8');
  const expected = JSON.parse(read('expected.json'));
  const uris = [0, 1].map(() => freshDatabase(inject('mongoUri')));
  await withMongo(uris[0], async (db) => {
    for (const [name, docs] of Object.entries(BSON.EJSON.parse(read('store.json')))) {
      if (docs.length > 0) await db.collection(name).insertMany(docs);
    }
  });
  const mesh = await Mesh.start(uris);
  onTestFinished(() => mesh.close());
  const blobs = mesh.folder();
  const [hot, cold, key] = ['hot', 'cold', 'key'].map((name) => join(blobs, name));
  if (existsSync(join(fixtures, format, 'blobs'))) {
    cpSync(join(fixtures, format, 'blobs'), blobs, { recursive: true });
    await mesh.nodes[0].restart(['--blobs', hot, '--cold-blobs', cold, '--blob-key', key]);
  }
  return { mesh, expected, key };
}

async function hashesOn(node) {
  const read = async ({ id, producer, filename }) => ({ producer, filename, sha256: await node.contentHash(id) });
  return new Set(await Promise.all((await node.files()).map(read)));
}

test.for(formats)("%s: a store and a watcher's state open whole", async (format) => {
  const { mesh, expected } = await open(format);
  const [a, b] = mesh.nodes;
  expect(await a.status()).toMatchObject({ storeId: expected.storeId, backlog: expected.backlog });
  const before = await a.files();
  expect((await a.json('/tree/')).folders).toEqual([...new Set(before.map(({ producer }) => producer))].sort());
  for (const file of expected.files) {
    const response = await a.request(`/tree/${encodeURIComponent(file.producer)}/${encodeURIComponent(file.filename)}`);
    expect(hashOf(Buffer.from(await response.arrayBuffer()))).toBe(file.sha256);
  }

  // The held original is known by its state alone, and must be released, not sent again.
  const folder = mesh.folder();
  cpSync(join(fixtures, format, 'drop'), folder, { recursive: true });
  expect(heldIn(folder)).toHaveLength(1);
  expect(await mesh.watch(folder, { nodes: a.url, copies: 1, once: true }).exited).toBe(0);
  expect([...sourcesIn(folder), ...heldIn(folder)]).toEqual([]);
  // A copy has another inode, so the unconfirmed source counts as changed, and is a second version.
  const added = (await a.files()).filter(({ id }) => !before.some((file) => file.id === id));
  expect(added.map((file) => file.filename)).toEqual(['unconfirmed.txt']);

  await a.post('/ingest', encodeJsonFragment(expected.unfinished, 2, Buffer.from('second half')));
  await mesh.converge(expected.files.length + 2);
  for (const node of [a, b]) {
    for (const { producer, filename, sha256 } of expected.files) {
      const file = before.find((file) => file.producer === producer && file.filename === filename);
      expect([file.sha256, await node.contentHash(file.id)]).toEqual([sha256, sha256]);
    }
    expect(String(await node.content(fileId(expected.unfinished)))).toBe('first half, second half');
    for (const id of expected.deleted) expect((await node.request(`/files/${id}/content`)).status).toBe(410);
  }
  const { changes } = await a.json(`/changes?after=${expected.changesCursor}`);
  expect(changes.map((change) => change.file.filename)).toEqual([
    'held.txt',
    'unconfirmed.txt',
    'unconfirmed.txt',
    'unfinished.bin',
  ]);
});

test.for([
  ['format-1', 1],
  ['format-2', 3],
])('%s: the files are whole before and after move-blobs takes them to a new folder', async ([format, moved]) => {
  const { mesh, expected, key } = await open(format);
  const [[a], folder] = [mesh.nodes, mesh.folder()];
  // It learns where the fixture's folders are now.
  await a.status();
  await a.restart(['--blobs', folder, ...(existsSync(key) ? ['--blob-key', key] : [])]);
  expect(await hashesOn(a)).toEqual(new Set(expected.files));

  expect(await runTask(a, 'move-blobs')).toMatchObject({ state: 'done', failed: 0, outcomes: { moved } });
  expect(await a.status()).toMatchObject({ leftInMongo: false, places: [{ target: folder }] });
  expect(await hashesOn(a)).toEqual(new Set(expected.files));
});
