import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { DropmeshClient } from '../../client/index.ts';
import { limits } from '../../shared/base/limits.ts';
import { filesService } from '../../shared/protocol/files-service.ts';
import { useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { Sample } from '../support/sample.ts';

const [a, b] = useNodes('a', 'b');
const readCall = '/rpc/mesh-files/read';

function readAll(files) {
  const client = new DropmeshClient({ url: a.url });
  const read = async ({ id, bytes }) => buffer(await client.content(id, { size: bytes.length }));
  return Promise.all(files.map((file) => read(file).catch(({ code }) => code)));
}

test('small files that are read together share requests, and each gets its own bytes', async () => {
  const files = [0, limits.inlineBytes, ...Array(98).fill(100)].map((size) => new Sample({ sizes: [size] }));
  await a.store(files);
  expect(await readAll([...files, files[5]])).toEqual([...files, files[5]].map(({ bytes }) => bytes));
  expect(a.calls).toEqual([readCall, readCall]);
});

test('any other file among them is read by itself, so it is repaired, fetched from a peer, or refused', async () => {
  const [intact, damaged, deleted, elsewhere, unfinished, unknown] = Sample.many(6);
  const [twoFragments, large] = [[50, 50], [limits.inlineBytes + 1]].map((sizes) => new Sample({ sizes }));
  await a.store([intact, damaged, deleted, twoFragments, large], 2);
  await b.store(elsewhere);
  await a.ingest([unfinished.part(1)]);
  await a.delete(deleted.id);
  await flipStoredBit(a.db, damaged.id);

  const others = [damaged, elsewhere, twoFragments, large, deleted, unfinished, unknown];
  const service = new DropmeshClient({ url: a.url }).service(filesService);
  const shared = await service.read({ ids: [intact, ...others].map(({ id }) => id) });
  expect(shared.map((bytes) => bytes && Buffer.from(bytes))).toEqual([intact.bytes, ...others.map(() => null)]);

  const served = [intact, damaged, elsewhere, twoFragments, large].map(({ bytes }) => bytes);
  expect(await readAll([intact, ...others])).toEqual([...served, 'deleted', 'incomplete', 'not_found']);
  expect(await a.contentAlone(damaged.id)).toEqual(damaged.bytes);
});

test('a call for too many files is refused', async () => {
  const ids = Sample.many(limits.smallFilesAtOnce + 1).map(({ id }) => id);
  const service = new DropmeshClient({ url: a.url }).service(filesService);
  await expect(service.read({ ids })).rejects.toMatchObject({ code: 'bad_request' });
});
