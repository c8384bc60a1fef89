import { randomBytes } from 'node:crypto';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { MongoBlobs } from '../../../shared/blobs/mongo.ts';
import { WatchedPlace } from '../../../shared/blobs/watched-place.ts';
import { readFile } from '../../../shared/store/files.ts';
import { moveStep } from '../../../shared/store/move-bytes.ts';
import { tickUntil, useNodes } from '../../support/in-process.ts';
import { startGarage } from '../../support/s3-servers.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';
import { runTask } from '../../tasks/support.ts';
import { collect, Folder, problemsOf, useS3 } from './places.ts';

const nodes = useNodes('a', 'b');
const [a, b] = nodes;
const s3 = useS3(startGarage);
const large = () => new Sample({ sizes: [20_000, 20_000, 9] });
const dayMs = 86_400_000;
const key = randomBytes(32);

const mongo = {
  target: 'mongo',
  blobs: async (file) => (await a.db.collection('blobs').distinct('_id')).filter((id) => id.startsWith(file?.id ?? '')),
  age: () => a.db.collection('blobs').updateMany({}, { $set: { at: new Date(Date.now() - dayMs) } }),
};
const kinds = { MongoDB: () => mongo, 'a folder': () => new Folder(), 'a bucket': () => s3.bucket() };
const pairs = Object.keys(kinds).flatMap((from) => Object.keys(kinds).map((to) => [from, to]));

const settle = () => tickUntil(nodes, async () => expect((await a.status()).behind).toBe(null));
const formatOf = async (node) => (await node.db.collection('meta').findOne({ _id: 'store' })).format;
const findingKinds = async () => (await a.json('/status?scope=node')).findings.map(({ kind }) => kind);

async function holdsWhole(...files) {
  for (const { id, bytes } of files) expect((await a.contentAlone(id)).equals(bytes)).toBe(true);
}

/** Sends every call to a blob store, of any kind, through `around(method, call)`. */
function intercept(around) {
  const methods = ['write', 'read', 'remove'];
  for (const method of methods) {
    const real = MongoBlobs.prototype[method];
    vi.spyOn(MongoBlobs.prototype, method).mockImplementation(function (items) {
      return around(method, () => real.call(this, items));
    });
  }
  const { blobsOf } = WatchedPlace.prototype;
  vi.spyOn(WatchedPlace.prototype, 'blobsOf').mockImplementation(function (storeId) {
    const real = blobsOf.call(this, storeId);
    const wrapped = methods.map((method) => [method, (items) => around(method, () => real[method](items))]);
    return { ...real, ...Object.fromEntries(wrapped) };
  });
  onTestFinished(() => void vi.restoreAllMocks());
}

describe.each(pairs.filter((pair) => pair.some((kind) => kind !== 'MongoDB')))('a move from %s to %s', (...pair) => {
  async function prepare(files) {
    const [from, to] = [await kinds[pair[0]](), await kinds[pair[1]]()];
    await a.configure({ blobs: { target: from.target } });
    await a.store(files);
    await a.configure({ blobs: { target: to.target } });
    return [from, to];
  }

  test('takes all large bytes along, and the second has nothing to do', async () => {
    const files = [large(), new Sample({ sizes: Array(7).fill(MiB) }), new Sample({ sizes: [5, 20_000], bare: true })];
    const small = new Sample({ pieces: [Buffer.alloc(MiB, 'text ')] });
    const [from, to] = await prepare([files[0], files[2], small]);
    await a.configure({ blobs: { target: from.target } });
    for (const part of [files[1].part(1, 2, 3), files[1].closing(4, 5, 6, 7)]) await a.ingest([part]);
    await a.configure({ blobs: { target: to.target } });
    expect(await findingKinds()).toContain('blobs-left');
    await holdsWhole(...files);

    expect(await runTask(a, 'move-blobs')).toMatchObject({ failed: 0, outcomes: { moved: 3 } });
    expect(await from.blobs()).toEqual([]);
    await holdsWhole(small, ...files);
    expect(await findingKinds()).not.toContain('blobs-left');
    const places = to === mongo ? [] : [{ target: to.target, bytes: 7 * MiB + 60_000 }];
    expect((await a.status()).places).toMatchObject(places);
    const blobs = await to.blobs();
    expect((await runTask(a, 'move-blobs')).outcomes.moved).toBe(undefined);
    expect(await to.blobs()).toEqual(blobs);
  });

  // The calls of one step: read the source, write, read back, remove the source.
  const stops = [1, 2, 3, 4].flatMap((call) => ['before', 'after'].map((when) => [when, call]));

  test('that stops before or after any call loses nothing, goes on, and leaves nothing', async () => {
    const [from, to] = await prepare([]);
    await settle();
    await collect(a);
    for (const [when, stopAt] of stops) {
      const file = large();
      await a.configure({ blobs: { target: from.target } });
      await a.store(file);
      await a.configure({ blobs: { target: to.target }, extend: ({ log }) => Object.assign(log, { level: 'silent' }) });
      let calls = 0;
      intercept(async (_method, call) => {
        if (++calls < stopAt) return call();
        if (calls === stopAt && when === 'after') await call();
        throw new Error('stopped');
      });
      expect((await runTask(a, 'move-blobs')).failed).toBe(1);
      vi.restoreAllMocks();
      await holdsWhole(file);
      expect((await runTask(a, 'move-blobs')).failed).toBe(0);
      expect(await from.blobs(), `${when} call ${stopAt}`).toEqual([]);
      await to.age(a);
      await collect(a);
      expect(await to.blobs(file)).toHaveLength(to === mongo ? 2 : 1);
      await holdsWhole(file);
    }
  });

  test('that overtakes a read is not taken for damage', async () => {
    const file = large();
    await prepare(file);
    let [moved] = [];
    intercept(async (_method, call) => {
      if (moved === undefined) {
        moved = null;
        moved = await runTask(a, 'move-blobs');
      }
      return call();
    });
    await holdsWhole(file);
    expect([moved.outcomes, (await a.status()).damaged]).toEqual([{ moved: 1 }, []]);
  });

  test('of a file that is deleted meanwhile leaves none of its bytes', async () => {
    const file = large();
    const [from, to] = await prepare(file);
    await settle();
    intercept(async (method, call) => {
      if (method === 'write') await a.delete(file.id).then(() => a.tick());
      return call();
    });
    await runTask(a, 'move-blobs');
    vi.restoreAllMocks();
    await to.age(a);
    await collect(a);
    expect([await from.blobs(), await to.blobs()]).toEqual([[], []]);
  });
});

describe('move-blobs', () => {
  test('encrypts what was written before there was a key', async () => {
    const [place, file] = [new Folder(), large()];
    await a.configure({ blobs: { target: place.target } });
    await a.store(file);
    const isReadable = async () => (await place.blobs()).map((name) => place.read(name).includes(file.pieces[1]));
    await a.configure({ blobs: { target: place.target, key } });
    await holdsWhole(file);
    expect(await isReadable()).toEqual([true]);
    await runTask(a, 'move-blobs');
    expect(await isReadable()).toEqual([false]);
    await holdsWhole(file);
  });

  test('mends a damaged file first, and names one that no node has intact', async () => {
    const [from, copied, alone] = [new Folder(), large(), large()];
    await a.configure({ blobs: { target: from.target } });
    await a.store(copied, 2);
    await a.store(alone);
    for (const name of await from.blobs()) from.write(name, from.read(name).fill(0, 100, 200));
    await a.configure();
    const { outcomes, errors } = await runTask(a, 'move-blobs');
    expect([outcomes, Object.entries(errors)]).toEqual([
      { moved: 1 },
      [[expect.stringContaining(alone.id), expect.stringContaining('damaged')]],
    ]);
    expect(await from.blobs()).toEqual([expect.stringContaining(alone.id)]);
    await holdsWhole(copied);
  });

  test.each([
    ['sent again', (file) => a.store(file, 2), 1],
    ['deleted', ({ id }) => a.delete(id), 0],
  ])('leaves an only copy damaged if its old records are restored, until it is %s', async (_, answer, filesLeft) => {
    const file = large();
    await a.configure({ blobs: { target: new Folder().target } });
    await a.store(file);
    const setBack = await a.backUp();
    await a.configure({ blobs: { target: new Folder().target } });
    await runTask(a, 'move-blobs');
    await setBack();
    await tickUntil(nodes, async () => {
      expect(await a.status()).toMatchObject({ damaged: [{ id: file.id }], filesShortOfCopies: 1 });
    });
    await answer(file);
    await tickUntil(nodes, async () => {
      for (const node of nodes) {
        expect(await node.status()).toMatchObject({ damaged: [], filesShortOfCopies: 0, behind: null });
        expect(await node.files()).toHaveLength(filesLeft);
      }
    });
  });

  test('empties a MongoDB whose disk is below --min-free, and fills no other such disk', async () => {
    const file = large();
    await a.store(file);
    const move = async ({ target }) => {
      await a.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER, blobs: { target } });
      const store = await a.database.open();
      return moveStep(a.database, store, await readFile(store, file.id), 1);
    };
    await expect(move(new Folder())).rejects.toMatchObject({ code: 'store_full' });
    expect(await move(await s3.bucket())).toMatchObject({ movedBytes: 40_000 });
    await expect(move(mongo)).rejects.toMatchObject({ code: 'store_full' });
    await holdsWhole(file);
  });

  test('keeps the source while the new place gives other bytes back', async () => {
    const [to, file] = [new Folder(), large()];
    await a.store(file);
    await a.configure({ blobs: { target: to.target } });
    await a.status();
    intercept(async (method, call) => {
      const result = await call();
      if (method === 'write') for (const name of await to.blobs()) to.write(name, randomBytes(40_000));
      return result;
    });
    const { id } = await (await a.post('/tasks', '{"type":"move-blobs"}')).json();
    await until('it waits', async () => {
      await a.taskTick();
      return (await a.json(`/tasks/${id}`)).error?.includes('does not give back');
    });
    expect(await mongo.blobs()).toHaveLength(2);
    await holdsWhole(file);
  });

  test('alone, or a large file, makes the store one of format 2', async () => {
    await a.store(large());
    for (const node of nodes) await node.configure({ blobs: { target: new Folder().target } });
    await a.store(new Sample(), 2);
    await Promise.all([a.status(), b.status(), collect(a)]);
    expect([await formatOf(a), await formatOf(b)]).toEqual([1, 1]);
    await runTask(a, 'move-blobs');
    await b.store(large());
    expect([await formatOf(a), await formatOf(b)]).toEqual([2, 2]);
  });
});

describe('the cold tier', () => {
  const makeOld = ({ id }, days = 2) => {
    const at = new Date(Date.now() - days * dayMs);
    return a.db.collection('files').updateOne({ _id: id }, { $set: { at, storedAt: at } });
  };

  test.each(Object.keys(kinds))('takes the older files out of %s by itself, and serves them', async (kind) => {
    const [hot, cold] = [await kinds[kind](), await s3.bucket()];
    await a.configure({ tickMs: 0, blobs: { target: hot.target, cold: { target: cold.target, afterMs: dayMs }, key } });
    const [young, ...old] = [large(), large(), new Sample(), new Sample({ sizes: Array(6).fill(MiB) })];
    await a.store([young, ...old]);
    for (const file of old) await makeOld(file);
    await until('no more is due', async () => !(await a.taskTick()).more);
    expect(await hot.blobs()).toEqual(await hot.blobs(young));
    expect(await cold.blobs(young)).toEqual([]);
    await holdsWhole(young, ...old);

    await makeOld(young, 1.5);
    await until('no more is due', async () => !(await a.taskTick()).more);
    expect(await hot.blobs()).toEqual([]);
    await holdsWhole(young);
    await a.configure({ blobs: { target: hot.target, key } });
    await runTask(a, 'move-blobs');
    expect(await cold.blobs()).toEqual([]);
    await holdsWhole(young, ...old);
  });

  test('waits while it is away, and new files are stored all the same', async () => {
    const [cold, moved, due] = [new Folder(), large(), large()];
    await a.configure({ blobs: { cold: { target: cold.target, afterMs: dayMs } } });
    await a.store([moved, due], 2);
    await makeOld(moved, 3);
    await a.taskTick();
    cold.goAway();
    await makeOld(due);
    expect(await a.taskTick()).toMatchObject({ more: false });
    await a.store(large(), 2);
    expect(await a.contentHash(moved.id)).toBe(moved.sha256);
    expect(await problemsOf(a)).toMatchObject([{ kind: 'blobs-away' }]);
    await holdsWhole(due);
    cold.comeBack();
    await a.taskTick();
    expect([await mongo.blobs(due), await problemsOf(a)]).toEqual([[], []]);
  });
});

describe.each(Object.keys(kinds))('in %s, bytes that no record names', (kind) => {
  /** A write that stops between the bytes and their records. */
  async function crashWhileStoring(part) {
    intercept(async (method, call) => {
      const result = await call();
      if (method === 'write') throw new Error('stopped');
      return result;
    });
    expect((await a.postBatch([part])).ok).toBe(false);
    vi.restoreAllMocks();
  }

  async function prepare() {
    const place = await kinds[kind]();
    await a.configure({
      blobs: { target: place.target },
      extend: ({ log }) => Object.assign(log, { level: 'silent' }),
    });
    await settle();
    return place;
  }

  test('are collected once they are old, and not while the store is behind', async () => {
    const [place, file] = [await prepare(), large()];
    await crashWhileStoring(file.whole());
    const orphans = await place.blobs();
    // Cut in another way, as MongoDB would otherwise take the orphans for this file's bytes.
    const sent = file.rival(1, 2);
    await (kind === 'MongoDB' ? a.store(sent) : a.store(file));
    const all = await place.blobs();
    await settle();
    await collect(a);
    expect([orphans.length > 0, await place.blobs()]).toEqual([true, all]);

    await place.age(a);
    await a.configure({
      blobs: { target: place.target },
      peers: [b, ...['c', 'd'].map((name) => ({ name, url: b.url }))],
    });
    expect((await a.status()).behind).not.toBe(null);
    await collect(a);
    expect(await place.blobs()).toHaveLength(all.length);
    await a.configure({ blobs: { target: place.target } });
    await collect(a);
    expect(await place.blobs()).toEqual(all.filter((name) => !orphans.includes(name)));
    await holdsWhole(kind === 'MongoDB' ? sent : file);
  });

  test('go with their file, if it is deleted unfinished', async () => {
    const [place, file] = [await prepare(), large()];
    await crashWhileStoring(file.part(1));
    expect(await place.blobs()).toHaveLength(1);
    await a.delete(file.id);
    await a.tick();
    await collect(a);
    expect(await place.blobs()).toEqual([]);
  });
});

test("the collector leaves other people's files in a folder, and a blob that may be a file's only copy", async () => {
  const [place, file] = [new Folder(), large()];
  await a.configure({ blobs: { target: place.target } });
  await a.store(file);
  await settle();
  await b.empty();
  const [name] = await place.blobs();
  // As after a restore of MongoDB from before a move: the record names a blob that is gone, and none names the new one.
  const moved = name.replace(/-\d{13}-/, '-1000000000000-');
  const foreign = [`${name.split('/')[0]}/notes.txt`, 'README'];
  for (const other of [moved, ...foreign]) place.write(other, place.read(name));
  place.remove(name);
  await collect(a);
  expect(await place.blobs()).toEqual([moved, ...foreign].sort());
  expect(await problemsOf(a)).toMatchObject([{ kind: 'damaged' }]);
});

test('fragments that a crash left without their file are collected once they are old', async () => {
  const [orphan, fresh, whole] = [large(), large(), large()];
  await settle();
  await a.store([orphan, fresh, whole]);
  await a.db.collection('files').deleteMany({ _id: { $in: [orphan.id, fresh.id] } });
  const creationDate = new Date(Date.now() - dayMs);
  await a.db.collection('fragments').updateMany({ _id: { $not: RegExp(`^${fresh.id}`) } }, { $set: { creationDate } });
  await mongo.age();
  await collect(a);
  expect([await mongo.blobs(orphan), await a.storedPieces()]).toEqual([[], 10]);
  await holdsWhole(whole);
});
