import { randomBytes } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { GridFSBucket, MongoClient, UUID } from 'mongodb';
import { expect, inject, onTestFinished, test } from 'vitest';
import { MiB } from '../../shared/base/limits.ts';
import { workFolder } from '../cli/support.ts';
import { clientOf } from '../functions/services/support.ts';
import { sha256, sourcesIn } from '../support/files.ts';
import { useNodes } from '../support/in-process.ts';
import { freshDatabase } from '../support/mesh.ts';
import { finish, runTask } from './support.ts';

const [a, b] = useNodes('a', 'b');
const uploadDate = new Date('2019-03-04T05:06:07.089Z');

async function openBucket(settings = {}) {
  const [uri, out] = [freshDatabase(inject('mongoUri')), workFolder()];
  const client = new MongoClient(uri);
  onTestFinished(() => client.close());
  const db = client.db();
  const bucket = new GridFSBucket(db, { bucketName: 'scans' });
  await a.configure({ tasks: { folders: { out }, gridfs: { old: { uri, bucket: 'scans' } } }, ...settings });
  async function upload(filename, bytes, { date = uploadDate, ...options } = {}) {
    const stream = bucket.openUploadStream(filename, options);
    await finished(stream.end(bytes));
    await db.collection('scans.files').updateOne({ _id: stream.id }, { $set: { uploadDate: date } });
    return stream.id;
  }
  return { db, out, upload };
}

test('import, then export, gives the same files with their dates, and a second run adds nothing', async () => {
  const { out, upload } = await openBucket({ tickMs: 0 });
  const sizes = { empty: 0, 'a/small ü': 10, 'one chunk': 255 * 1024, exact: 4 * MiB, large: 17 * MiB + 1 };
  const files = Object.entries(sizes).map(([name, size]) => [name, randomBytes(size)]);
  for (const [name, bytes] of files) await upload(name, bytes);
  const task = await runTask(a, 'import-gridfs');
  expect([task.total, task.outcomes, task.errors]).toEqual([5, { imported: 5 }, {}]);
  expect((await b.files()).map(({ producer, timestamp }) => [producer, timestamp])).toEqual(
    files.map(() => ['old', uploadDate.toISOString()]),
  );
  await runTask(a, 'export');
  expect(sourcesIn(join(out, 'old'))).toEqual(Object.keys(sizes).sort());
  for (const [name, bytes] of files) {
    expect(sha256(readFileSync(join(out, 'old', name))), name).toBe(sha256(bytes));
    expect(statSync(join(out, 'old', name)).mtime).toEqual(uploadDate);
  }
  await a.delete((await a.files({ filename: 'empty' }))[0].id);
  expect((await runTask(a, 'import-gridfs')).outcomes).toEqual({ unchanged: 4, deleted: 1 });
  expect(await a.files()).toHaveLength(4);
});

test('versions that share a millisecond all arrive, in their order', async () => {
  const { upload } = await openBucket();
  for (const [i, ms] of [0, 0, 1, 500].entries()) await upload('same', `v${i}`, { date: new Date(+uploadDate + ms) });
  expect((await runTask(a, 'import-gridfs', { producer: 'p' })).outcomes).toEqual({ imported: 4 });
  const versions = (await a.files()).sort((x, y) => x.timestamp.localeCompare(y.timestamp));
  expect(await Promise.all(versions.map(async ({ id }) => String(await a.content(id))))).toEqual([
    'v0',
    'v1',
    'v2',
    'v3',
  ]);
  expect((await runTask(a, 'import-gridfs', { producer: 'p' })).outcomes).toEqual({ unchanged: 4 });
});

test('ids of every type are read, over several ranges', async () => {
  const { db } = await openBucket();
  const ids = Array.from({ length: 210 }, (_, i) => [i, `id${i}`, new UUID(), { n: i }][i % 4]);
  await db.collection('scans.files').insertMany(ids.map((_id) => ({ _id, length: 0, chunkSize: 1, uploadDate })));
  expect(await runTask(a, 'import-gridfs')).toMatchObject({
    total: 210,
    outcomes: { imported: 210 },
    ranges: { total: 2 },
  });
  expect(await a.files()).toHaveLength(210);
});

test('a file that is damaged in GridFS is named, and never completes', async () => {
  const { db, upload } = await openBucket();
  for (const n of [0, 1, 2]) {
    const id = await upload(`lacks ${n}`, randomBytes(30), { chunkSizeBytes: 10 });
    await db.collection('scans.chunks').deleteOne({ files_id: id, n });
  }
  await upload('fine', 'fine');
  const { errors } = await runTask(a, 'import-gridfs');
  expect(Object.values(errors)).toEqual(Array(3).fill(expect.stringMatching(/^it is damaged in GridFS/)));
  expect((await a.files()).map(({ filename }) => filename)).toEqual(['fine']);
});

test('a file counts as imported only with its copies, and the task waits for those', async () => {
  const { upload } = await openBucket();
  await upload('f', 'bytes');
  b.down = true;
  const client = clientOf(a);
  const { id, params } = await client.startTask({ type: 'import-gridfs' });
  expect(params).toEqual({ source: 'old' });
  await a.taskTick();
  const error = expect.stringMatching(/only 1 of 2 copies/);
  expect(await client.task(id)).toMatchObject({ state: 'running', succeeded: 0, failed: 0, error });
  b.down = false;
  expect(await finish(a, { id })).toMatchObject({ outcomes: { imported: 1 }, error: null });
  expect(await b.files()).toHaveLength(1);
});
