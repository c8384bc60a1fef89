import { randomBytes } from 'node:crypto';
import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { BSON } from 'mongodb';
import { expect, inject, onTestFinished, test } from 'vitest';
import { decodeBatch } from '../../shared/protocol/batch.ts';
import { encodeJsonFragment } from '../../shared/protocol/json-fragment.ts';
import { formatVersion } from '../../shared/store/documents.ts';
import { dropFile, heldIn, sha256 } from './files.ts';
import { freshDatabase, Mesh } from './mesh.ts';
import { Relay } from './relay.ts';
import { until } from './wait.ts';

const target = new URL(`../fixtures/format-${formatVersion}/`, import.meta.url).pathname;

test('writes a fixture with every kind of record', async () => {
  expect(existsSync(target), 'a fixture is never rewritten').toBe(false);
  const mesh = await Mesh.start([0, 1].map(() => freshDatabase(inject('mongoUri'))));
  onTestFinished(() => mesh.close());
  const [a, b] = mesh.nodes;
  const relay = await Relay.start(a.url);
  onTestFinished(() => relay.close());
  const folder = mesh.folder();
  const flags = { nodes: relay.url, copies: 1, 'fragment-size': '20KiB', pass: 1 };
  const files = [];
  const drop = (filename, bytes) => {
    dropFile(folder, filename, bytes);
    files.push({ producer: 'p1', filename, sha256: sha256(bytes) });
  };

  // The bytes of one file end up encrypted in a cold folder, the next one's in a plain folder, and the others' in MongoDB.
  const blobs = mesh.folder();
  writeFileSync(join(blobs, 'key'), `${randomBytes(32).toString('hex')}\n`);
  await a.restart(['--cold-blobs', join(blobs, 'cold'), '--cold-after', '1s', '--blob-key', join(blobs, 'key')]);
  drop('cold.bin', randomBytes(42_000));
  expect(await mesh.watch(folder, { ...flags, pass: 3, once: true }).exited).toBe(0);
  await mesh.converge(1);
  await until('it is cold', async () => {
    await a.taskTick();
    return a.withStore(async (db) => (await db.collection('blobs').countDocuments()) === 0);
  });
  await a.restart(['--blobs', join(blobs, 'hot')]);
  drop('hot.bin', randomBytes(42_000));
  expect(await mesh.watch(folder, { ...flags, pass: 3, once: true }).exited).toBe(0);
  await a.restart(['--blob-key', join(blobs, 'key')]);

  drop('random.bin', randomBytes(25_000));
  drop('logs/text 日本.log', Buffer.from('a line of text\n'.repeat(3000)));
  drop('empty', Buffer.alloc(0));
  dropFile(folder, 'deleted.txt', 'gone');
  expect(await mesh.watch(folder, { ...flags, once: true }).exited).toBe(0);
  const pieces = [randomBytes(512), randomBytes(100), randomBytes(300)];
  const head = { producer: 'java', filename: 'bare.bin', timestamp: 1630059051550, total: pieces.length };
  for (const [i, piece] of pieces.entries()) await b.post('/ingest', encodeJsonFragment(head, i + 1, piece));
  files.push({ producer: head.producer, filename: head.filename, sha256: sha256(Buffer.concat(pieces)) });
  await mesh.converge(7);
  const [deleted] = await a.files({ filename: 'deleted.txt' });
  await a.delete(deleted.id);
  await mesh.converge(6);
  const { next: changesCursor } = await a.json('/changes');

  await b.process.stop();
  const watcher = mesh.watch(folder, { ...flags, hold: '1h' });
  drop('held.txt', Buffer.from('stored, and in its hold'));
  await until('it is held', () => heldIn(folder).length === 1);
  // The next file gets its receipt, but the watcher never hears of it.
  let cut = false;
  relay.intercept = async ({ path, body }, forward) => {
    const reply = await forward();
    if (!path.startsWith('/ingest') || !decodeBatch(body)[0].manifest) return reply;
    await watcher.kill();
    cut = true;
  };
  drop('unconfirmed.txt', Buffer.from('stored, but the reply was lost'));
  await until('the watcher is killed', () => cut);
  const unfinished = { producer: 'java', filename: 'unfinished.bin', timestamp: 1630059051550, total: 2 };
  await a.post('/ingest', encodeJsonFragment(unfinished, 1, Buffer.from('first half, ')));

  cpSync(folder, join(target, 'drop'), {
    recursive: true,
    filter: (path) => !/^(reserve|lock\+)/.test(basename(path)),
  });
  cpSync(blobs, join(target, 'blobs'), { recursive: true });
  const store = {};
  await a.withStore(async (db) => {
    for (const collection of await db.collections())
      store[collection.collectionName] = await collection.find({}, { promoteBuffers: false }).toArray();
  });
  writeFileSync(join(target, 'store.json'), `${BSON.EJSON.stringify(store, undefined, 1)}\n`);
  const { storeId, backlog } = await a.status();
  const expected = { storeId, backlog, files, deleted: [deleted.id], unfinished, changesCursor };
  writeFileSync(join(target, 'expected.json'), `${JSON.stringify(expected, undefined, 1)}\n`);
});
