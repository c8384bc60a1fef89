import { randomBytes } from 'node:crypto';
import { cpSync, renameSync } from 'node:fs';
import { beforeEach, describe, expect, test } from 'vitest';
import { storeChanged } from '../../../shared/store/file-docs.ts';
import { openTarget } from '../../../shared/store/places.ts';
import { clientOf } from '../../functions/services/support.ts';
import { refusal, tickUntil, useNodes } from '../../support/in-process.ts';
import { startMinio } from '../../support/s3-servers.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';
import { finish, runTask } from '../../tasks/support.ts';
import { collect, Folder, problemsOf, s3Error, useS3 } from './places.ts';

const nodes = useNodes('a', 'b');
const [a, b] = nodes;
const s3 = useS3(startMinio);
const large = () => new Sample({ sizes: [20_000, 20_000, 20_000, 9] });
const isWell = async (node) => expect(await problemsOf(node)).toEqual([]);
const recordsOf = (node) =>
  Promise.all(['files', 'fragments'].map((name) => node.db.collection(name).find().toArray()));
const settle = () => tickUntil(nodes, async () => expect((await a.status()).behind).toBe(null));

async function holdsWhole(...files) {
  for (const { id, bytes } of files) expect((await a.contentAlone(id)).equals(bytes)).toBe(true);
}

/** While the blobs are out of reach, the node says so, vouches for nothing, and changes nothing. */
async function expectOutage(file, cause) {
  const before = await recordsOf(a);
  expect(await a.contentHash(file.id)).toBe(file.sha256);
  expect(await problemsOf(a)).toMatchObject([{ kind: 'blobs-away', message: expect.stringMatching(cause) }]);
  for (const part of [large().whole(), file.closing()])
    expect(await refusal(a.postBatch([part], '/ingest?copies=1'))).toEqual([503, 'store_unavailable']);
  b.down = true;
  expect(await refusal(a.request(`/files/${file.id}/content`))).toEqual([503, 'store_unavailable']);
  b.down = false;
  await a.tick();
  await collect(a);
  expect(await recordsOf(a)).toEqual(before);
  // The peer must not count this node's copy either.
  const [{ receipt, error }] = await b.ingest([file.closing()], 2);
  expect([receipt, error.code]).toEqual([undefined, 'short_of_copies']);
}

describe.each([
  ['a folder', async () => new Folder(), undefined],
  ['an encrypted folder', async () => new Folder(), randomBytes(32)],
  ['a bucket', () => s3.bucket(), undefined],
])('with blobs in %s', (_kind, make, key) => {
  let [place, file] = [];
  beforeEach(async () => {
    place = await make();
    await a.configure({ blobs: { target: place.target, key } });
    file = large();
    await a.store(file, 2);
    await settle();
  });

  const change = (edit) => async (name) => place.write(name, edit(await place.read(name)));
  const harms = {
    missing: (name) => place.remove(name),
    short: change((bytes) => bytes.subarray(0, -1)),
    empty: change((bytes) => bytes.subarray(0, 0)),
    'changed in one bit': change((bytes) => bytes.fill(bytes[30_000] ^ 1, 30_000, 30_001)),
  };
  const harm = async (how) => harms[how]((await place.blobs(file))[0]);

  test('one pass of a file is one blob, MongoDB has only the small fragment, and a deletion removes both', async () => {
    const other = large();
    await a.store(other);
    expect([(await place.blobs(file)).length, await a.db.collection('blobs').countDocuments()]).toEqual([1, 0]);
    const range = await a.request(`/files/${file.id}/content`, { headers: { range: 'bytes=39990-60005' } });
    expect(Buffer.from(await range.arrayBuffer())).toEqual(file.bytes.subarray(39_990, 60_006));
    await a.delete(file.id);
    await a.tick();
    expect(await place.blobs()).toEqual([expect.stringContaining(other.id)]);
    const bytes = (await place.read((await place.blobs())[0])).length;
    expect((await a.status()).places).toMatchObject([
      { role: 'hot', bytes, encrypted: key !== undefined, error: null },
    ]);
  });

  test('a repeated pass leaves no second blob', async () => {
    await Promise.all([a.store(file), a.store(file)]);
    expect(await place.blobs()).toHaveLength(1);
  });

  describe.each(Object.keys(harms))('a blob that is %s', (how) => {
    test('is mended by a read', async () => {
      await harm(how);
      expect(await a.contentHash(file.id)).toBe(file.sha256);
      await holdsWhole(file);
      expect((await a.info(file.id)).state).toBe('complete');
    });

    test('is mended by a scrub', async () => {
      await harm(how);
      expect((await runTask(a, 'scrub')).outcomes).toEqual({ repaired: 1 });
      await holdsWhole(file);
    });

    test('gives no wrong byte without a peer, and is a finding until a tick has mended it', async () => {
      await harm(how);
      await expect(a.contentAlone(file.id)).rejects.toThrow(/damaged|intact/);
      expect(await problemsOf(a)).toMatchObject([{ kind: 'damaged', files: [{ id: file.id }] }]);
      await tickUntil([a], () => isWell(a).then(() => holdsWhole(file)));
    });
  });

  test('a blob that is put back is taken by a scrub, with no peer', async () => {
    const restore = await place.backUp();
    await harm('missing');
    b.down = true;
    expect((await runTask(a, 'scrub')).failed).toBe(1);
    await restore();
    expect(await runTask(a, 'scrub')).toMatchObject({ failed: 0, outcomes: { repaired: 1 } });
    await isWell(a);
  });

  test('a repair leaves no damaged blob that a deletion would miss', async () => {
    await change((bytes) => randomBytes(bytes.length))((await place.blobs())[0]);
    await holdsWhole(file).catch(() => runTask(a, 'scrub'));
    await a.delete(file.id);
    await a.tick();
    expect(await place.blobs()).toEqual([]);
  });

  test('what a request writes while the database is wiped under it does not hold up the new store', async () => {
    const [wiped, records] = [await a.database.open(), await recordsOf(a)];
    await a.empty();
    await a.database.open();
    await expect(openTarget({ ...wiped, places: [] }, place.target)).rejects.toMatchObject(storeChanged().body);
    // The record stays, as it would if the process had died right after writing it.
    expect(await a.db.collection('meta').countDocuments({ 'place.storeId': wiped.storeId })).toBe(1);
    await a.db.collection('fragments').insertMany(records[1]);
    await tickUntil(nodes, () => holdsWhole(file).then(() => isWell(a)));
  });

  test.each(['missing', 'short'])('a blob that is %s gets no receipt until it is sent again', async (how) => {
    await harm(how);
    const [{ receipt, missing }] = await a.ingest([file.closing()]);
    expect([receipt, missing.length]).toEqual([undefined, 1]);
    await a.store(file);
    await holdsWhole(file);
  });

  test('a place that is away is an outage: no damage, no refill and no clean-up', async () => {
    const blobs = await place.blobs();
    await place.goAway();
    await expectOutage(file, place.target);
    await a.store(new Sample());
    await place.comeBack();
    await tickUntil(nodes, () => isWell(a).then(() => holdsWhole(file)));
    expect(await place.blobs()).toEqual(blobs);
  });

  test('a scrub, a deletion and a new file wait out an outage', async () => {
    const [doomed, late] = [large(), large()];
    await a.store(doomed, 2);
    await place.goAway();
    await a.delete(doomed.id);
    await b.store(late);
    const task = await clientOf(a).startTask({ type: 'scrub' });
    await Promise.all([a.taskTick(), a.tick(), b.tick()]);
    const waiting = { failed: 0, succeeded: 0, error: expect.stringContaining(place.target) };
    expect(await a.json(`/tasks/${task.id}`)).toMatchObject(waiting);
    await place.comeBack();
    expect(await finish(a, task)).toMatchObject({ failed: 0, outcomes: { intact: 1 } });
    await tickUntil(nodes, async () => {
      expect(await place.blobs(doomed)).toEqual([]);
      await holdsWhole(file, late);
    });
  });

  test("MongoDB from last week, with today's blobs: files come back, and one that no peer has keeps its bytes", async () => {
    const restore = await a.backUp();
    const [copied, alone] = [large(), large()];
    await a.store(copied, 2);
    await a.delete(file.id);
    await settle();
    await a.tick();
    await a.store(alone);
    await restore();
    await place.age(a);
    await tickUntil(nodes, async () => {
      await collect(a);
      expect((await a.files()).map(({ id }) => id)).toEqual([copied.id]);
      await holdsWhole(copied);
      expect(await problemsOf(a)).toMatchObject([
        { kind: 'blobs-unknown', message: expect.stringContaining('1 blob') },
      ]);
    });
    expect([(await place.blobs(alone)).length, (await place.blobs(copied)).length]).toEqual([1, 1]);
  });

  test("today's MongoDB, with last week's blobs: no receipt for what is gone, and a scrub fetches it", async () => {
    const restore = await place.backUp();
    const [asked, unread] = [large(), large()];
    await a.store([asked, unread], 2);
    await a.delete(file.id);
    await a.tick();
    await restore();
    expect((await a.ingest([asked.closing()]))[0]).toMatchObject({ error: { code: 'incomplete' } });
    expect((await runTask(a, 'scrub')).errors).toEqual({});
    await tickUntil(nodes, () => holdsWhole(asked, unread));
    await collect(a);
    expect(await place.blobs(file)).toEqual([]);
  });

  test('a second node that is given the same place is refused, and touches nothing', async () => {
    const names = await place.names();
    await b.configure({ blobs: { target: place.target } });
    expect(await refusal(b.postBatch([large().whole()]))).toEqual([503, 'store_unavailable']);
    expect(await problemsOf(b)).toMatchObject([{ message: expect.stringContaining('belongs to node a') }]);
    expect((await a.ingest([large().whole()], 2))[0].error.code).toBe('short_of_copies');
    await collect(b);
    expect(await place.names()).toEqual(expect.toSatisfy((now) => now.length === names.length + 1));
  });

  test('the bytes of a store that was wiped are reported, and never cleaned', async () => {
    const [old] = await place.blobs();
    await a.empty();
    await tickUntil(nodes, () => holdsWhole(file));
    await settle();
    await collect(a);
    const { findings } = await a.status();
    expect(findings).toMatchObject([{ kind: 'blobs-shared', message: expect.stringContaining('earlier store') }]);
    expect(await place.blobs()).toEqual(expect.arrayContaining([old]));
  });

  test('a place that is lost for good is refilled on the word of the operator', async () => {
    const lose = () => runTask(a, 'move-blobs', { lost: place.target });
    expect(await lose()).toMatchObject({ state: 'failed', error: expect.stringContaining('which is there') });
    for (const name of await place.names()) await place.remove(name);
    await expectOutage(file, 'stamp.json is not there');
    expect(await lose()).toMatchObject({ state: 'done', failed: 0, outcomes: { moved: 1 } });
    await holdsWhole(file);
    await isWell(a);
  });
});

describe('a key', () => {
  const key = randomBytes(32);

  test.each([
    ['wrong', randomBytes(32), 'another --blob-key'],
    ['missing', undefined, 'no --blob-key'],
  ])('that is %s is an outage', async (_how, other, cause) => {
    const [{ target }, file] = [new Folder(), large()];
    await a.configure({ blobs: { target, key } });
    await a.store(file, 2);
    await settle();
    await a.configure({ blobs: { target, key: other } });
    await expectOutage(file, cause);
    await a.configure({ blobs: { target, key } });
    await holdsWhole(file);
  });

  test('that is wrong encrypts no new place, since no key would then open both', async () => {
    const [old, { target }, file] = [new Folder(), new Folder(), large()];
    await a.configure({ blobs: { target: old.target, key } });
    await a.store(file);
    const other = randomBytes(32);
    await a.configure({ blobs: { target, key: other } });
    expect(await refusal(a.postBatch([large().whole()], '/ingest?copies=1'))).toEqual([503, 'store_unavailable']);

    for (const blobs of [{ key }, { target, key: other }]) {
      await a.configure({ blobs });
      expect(await runTask(a, 'move-blobs')).toMatchObject({ failed: 0, outcomes: { moved: 1 } });
    }
    await holdsWhole(file);
  });

  test('hides the bytes, and binds them to their file and their position', async () => {
    const [place, piece] = [new Folder(), randomBytes(20_000)];
    const [file, twin] = Sample.many(2, { pieces: [piece, piece] });
    await a.configure({ blobs: { target: place.target, key } });
    await a.store([file, twin]);
    const [[name], [twinsName]] = [await place.blobs(file), await place.blobs(twin)];
    const bytes = place.read(name);
    expect([bytes.length, bytes.includes(piece.subarray(0, 16))]).toEqual([2 * 20_028, false]);
    // Either would decrypt to the right bytes, were the key all that counted.
    place.write(twinsName, bytes);
    place.write(name, Buffer.concat([bytes.subarray(20_028), bytes.subarray(0, 20_028)]));
    for (const { id } of [file, twin]) await expect(a.contentAlone(id)).rejects.toThrow('damaged');
  });
});

test('a folder that is mounted elsewhere is found by its stamp', async () => {
  const [{ target }, file] = [new Folder(), large()];
  await a.configure({ blobs: { target } });
  await a.store(file);
  renameSync(target, `${target}-moved`);
  await a.configure({ blobs: { target: `${target}-moved` } });
  await holdsWhole(file);
  expect((await a.status()).places).toMatchObject([{ target: `${target}-moved`, bytes: 60_000, error: null }]);
});

describe('a folder that was copied to another disk', () => {
  let [old, copy, first] = [];
  beforeEach(async () => {
    [old, copy, first] = [new Folder(), new Folder(), large()];
    await a.configure({ blobs: { target: old.target } });
    await a.store(first, 2);
    await settle();
    cpSync(old.target, copy.target, { recursive: true });
  });

  test.each(['the copy', 'the original again'])('is looked for only where it was last used: %s', async (which) => {
    const [used, file] = [which === 'the copy' ? [copy] : [copy, old], large()];
    for (const { target } of used) {
      await a.configure({ blobs: { target } });
      await isWell(a);
    }
    await a.store(file, 2);
    await a.configure({ blobs: { target: new Folder().target } });
    used.at(-1).goAway();
    b.down = true;
    expect(await refusal(a.request(`/files/${file.id}/content`))).toEqual([503, 'store_unavailable']);
    expect((await a.status()).damaged).toEqual([]);
    used.at(-1).comeBack();
    await holdsWhole(first, file);
  });

  test('cannot be the cold tier of its copy', async () => {
    await a.configure({
      blobs: { target: copy.target, cold: { target: old.target, afterMs: 0 }, key: randomBytes(32) },
    });
    await a.status();
    await a.taskTick();
    await holdsWhole(first);
    expect(await problemsOf(a)).toMatchObject([{ kind: 'blobs-away', message: expect.stringContaining('a copy') }]);
  });

  test('and mounted only after the start hides bytes, which is a finding until they are fetched', async () => {
    const [hidden, { target }] = [large(), copy];
    copy.goAway();
    await a.configure({ blobs: { target } });
    await a.store(hidden, 2);
    renameSync(target, `${target}.hidden`);
    renameSync(`${target}.away`, target);
    await until('it is noticed', async () => (await problemsOf(a)).length > 0);
    expect(await problemsOf(a)).toMatchObject([{ kind: 'blobs-away', message: expect.stringContaining('another') }]);
    expect(await runTask(a, 'move-blobs', { lost: target })).toMatchObject({ state: 'done', failed: 0 });
    await holdsWhole(first, hidden);
    await isWell(a);
  });
});

describe('a bucket', () => {
  let [place, file] = [];
  const restart = (target = place.target) => a.configure().then(() => a.configure({ blobs: { target } }));
  beforeEach(async () => {
    place = await s3.bucket();
    await restart();
    file = large();
    await a.store(file, 2);
    await settle();
  });

  test.each([
    [503, 'SlowDown'],
    [500, 'InternalError'],
    [403, 'AccessDenied'],
    [404, 'NoSuchBucket'],
  ])('that answers %i %s is an outage', async (status, code) => {
    s3.intercept = (_request, response) => s3Error(response, status, code);
    await expectOutage(file, code);
    s3.intercept = undefined;
    await until('it is read again', () => holdsWhole(file).then(() => true));
  });

  test('that says SlowDown now and then fails no request', async () => {
    const refused = new Set();
    s3.intercept = ({ method, url }, response) =>
      !refused.has(method + url) && refused.add(method + url) && s3Error(response, 503, 'SlowDown');
    const next = large();
    await a.store(next);
    await holdsWhole(file, next);
    expect(refused.size).toBeGreaterThan(2);
  });

  test('that hangs is an outage, and the node goes on serving', async () => {
    s3.intercept = () => true;
    await restart();
    expect(await problemsOf(a)).toMatchObject([{ kind: 'blobs-away', message: expect.stringContaining('within') }]);
    await a.store(new Sample());
    expect(await a.contentHash(file.id)).toBe(file.sha256);
    expect((await a.info(file.id)).state).toBe('complete');
    s3.intercept = undefined;
    await until('it is read again', () => holdsWhole(file).then(() => true));
  });

  test('that cuts its answers short is an outage', async () => {
    s3.intercept = ({ method, url }, response) =>
      method === 'GET' &&
      url.includes(file.id) &&
      response.writeHead(206, { 'content-length': 60_000 }).write('x', () => response.destroy()) !== undefined;
    await expect(a.contentAlone(file.id)).rejects.toThrow('store_unavailable');
    expect((await a.status()).damaged).toEqual([]);
  });

  test('with wrong credentials is an outage', async () => {
    process.env.AWS_SECRET_ACCESS_KEY = 'wrong';
    await restart();
    await expectOutage(file, 'SignatureDoesNotMatch');
  });

  test('that can be read but not written gives no receipt, and is a finding until it can', async () => {
    s3.intercept = ({ method }, response) => method === 'PUT' && s3Error(response, 403, 'AccessDenied');
    expect(await refusal(a.postBatch([large().whole()]))).toEqual([503, 'store_unavailable']);
    expect(await problemsOf(a)).toMatchObject([{ kind: 'blobs-away', message: expect.stringContaining('Denied') }]);
    await holdsWhole(file);
    s3.intercept = undefined;
    await isWell(a);
  });

  test('that does not exist is named, and not made', async () => {
    await restart('s3://no-such-bucket');
    expect(await problemsOf(a)).toMatchObject([{ message: expect.stringMatching(/no-such-bucket.*NoSuchBucket/) }]);
    await holdsWhole(file);
  });

  test('that two nodes share is told of', async () => {
    await b.configure({ blobs: { target: `${place.target}-b` } });
    await settle();
    expect((await a.status()).findings).toContainEqual(expect.objectContaining({ kind: 'bucket-shared' }));
  });
});
