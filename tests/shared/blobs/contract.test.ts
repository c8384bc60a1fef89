import { randomBytes, randomUUID } from 'node:crypto';
import { MongoClient } from 'mongodb';
import { beforeEach, describe, expect, inject, onTestFinished, test } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { MongoBlobs } from '../../../shared/blobs/mongo.ts';
import { WatchedPlace } from '../../../shared/blobs/watched-place.ts';
import { freshDatabase } from '../../support/mesh.ts';
import { startGarage, startMinio } from '../../support/s3-servers.ts';
import { Folder, useS3 } from './places.ts';

/** Each gives the blobs of two stores that are kept side by side. */
function inMongo() {
  const client = new MongoClient(freshDatabase(inject('mongoUri')), { promoteBuffers: true });
  onTestFinished(() => client.close());
  return ['one', 'other'].map((name) => new MongoBlobs(client.db().collection(name), new Date()));
}

async function inPlace({ target }) {
  const place = new WatchedPlace(target);
  onTestFinished(() => place.close());
  const storeIds = [randomUUID(), randomUUID()];
  for (const storeId of storeIds) await place.call((opened) => opened.create(storeId));
  return storeIds.map((storeId) => place.blobsOf(storeId));
}

function inBucket(start) {
  const s3 = useS3(start);
  return async () => inPlace(await s3.bucket());
}

const range = (key, offset = 0, length = 100) => ({ key, offset, length });
const blob = (key, ...texts) => ({ key, pieces: texts.map((text) => Buffer.from(text)) });

describe.each([
  ['MongoDB', () => inMongo],
  ['a folder', () => () => inPlace(new Folder())],
  ['Garage', () => inBucket(startGarage)],
  ['MinIO', () => inBucket(startMinio)],
])('blobs in %s', (kind, setUp) => {
  const open = setUp();
  let [blobs, others] = [];
  beforeEach(async () => {
    [blobs, others] = await open();
  });
  const texts = async (...ranges) => (await blobs.read(ranges)).map(String);

  test('give back any range of their pieces, in the order asked', async () => {
    await blobs.write([blob('aa/x', 'one ', '', 'two'), blob('y', 'three')]);
    expect(await texts(range('y', 0, 5), range('aa/x', 2, 4), range('aa/x', 6, 1), range('y', 0, 1))).toEqual([
      'three',
      'e tw',
      'o',
      't',
    ]);
  });

  test('give what there is of a range, and nothing of a blob that is missing', async () => {
    await blobs.write([blob('aa/x', 'bytes')]);
    const ranges = [range('aa/x', 3), range('aa/x', 5), range('aa/x', 50), range('aa/y'), range('bb/x', 7)];
    expect(await texts(...ranges)).toEqual(['es', '', '', '', '']);
  });

  test('say which ranges are there', async () => {
    await blobs.write([blob('aa/x', 'bytes')]);
    const there = await blobs.has([range('aa/x', 1, 4), range('aa/y', 0, 1), range('bb/x', 0, 1), range('aa/x', 1, 5)]);
    // Nothing cuts a document short, so MongoDB is asked for the key alone.
    expect(there).toEqual([true, false, false, kind === 'MongoDB']);
  });

  test('are replaced whole, also by writers that race', async () => {
    const versions = ['a', 'bb', 'ccc', 'dddd'].map((text) => text.repeat(10_000));
    await Promise.all(versions.map((text) => blobs.write([blob('aa/x', text)])));
    expect(versions).toContain((await texts(range('aa/x', 0, 50_000)))[0]);
    await blobs.write([blob('aa/x', 'last')]);
    expect([await texts(range('aa/x')), await blobs.list('', 10)]).toEqual([['last'], ['aa/x']]);
  });

  test('are listed in order, page by page', async () => {
    const keys = Array.from({ length: 41 }, (_, i) => `${'0a9f'[i % 4].repeat(2)}/${i}-${randomUUID()}`);
    await blobs.write(keys.map((key) => blob(key, 'x')));
    const pages = [await blobs.list('', 8)];
    while (pages.at(-1).length === 8) pages.push(await blobs.list(pages.at(-1).at(-1), 8));
    expect([pages.flat(), pages.length]).toEqual([keys.sort(), 6]);
    expect(await blobs.list('ab', 100)).toEqual(keys.filter((key) => key > 'ab'));
  });

  test('are removed, whether or not they are there', async () => {
    await blobs.write([blob('aa/x', 'x'), blob('aa/y', 'y')]);
    await blobs.remove(['aa/x', 'aa/z', 'bb/z']);
    await blobs.remove(['aa/x']);
    expect([await blobs.list('', 10), await texts(range('aa/x'), range('aa/y'))]).toEqual([['aa/y'], ['', 'y']]);
  });

  test("are apart from another store's", async () => {
    await others.write([blob('aa/x', 'theirs')]);
    expect([await blobs.list('', 10), await blobs.has([range('aa/x', 0, 1)])]).toEqual([[], [false]]);
    await blobs.remove(['aa/x']);
    expect(String(await others.read([range('aa/x')]))).toBe('theirs');
  });

  test('take empty lists, the largest fragment, and the most pieces', async () => {
    await Promise.all([blobs.write([]), blobs.remove([])]);
    expect([await blobs.read([]), await blobs.has([])]).toEqual([[], []]);
    const written = [
      { key: 'aa/large', pieces: [randomBytes(limits.fragmentBytes)] },
      { key: 'aa/many', pieces: Array.from({ length: 3000 }, () => randomBytes(100)) },
    ];
    await blobs.write(written);
    const read = await blobs.read(written.map(({ key }) => range(key, 0, limits.fragmentBytes)));
    expect(written.map(({ pieces }, i) => Buffer.concat(pieces).equals(read[i]))).toEqual([true, true]);
  });
});
