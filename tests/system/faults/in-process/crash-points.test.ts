import { randomBytes } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { collectOrphans } from '../../../../shared/store/collect.ts';
import { newBlobName } from '../../../../shared/store/keys.ts';
import { clientOf } from '../../../access/support.ts';
import { sha256, tempFolder } from '../../../support/files.ts';
import { flipStoredBit } from '../../../support/mongod.ts';
import { startGarage } from '../../../support/s3-servers.ts';
import { Sample } from '../../../support/sample.ts';
import { until } from '../../../support/wait.ts';
import { finish } from '../../../tasks/support.ts';
import { allBlobs, largeFragments, makePlaces, ofFiles, remainsOf, withoutBytes } from '../stores.ts';
import { FaultyNode } from './node.ts';

// Each operation runs once for every write that node a makes in it, and is stopped there.

const nodes = ['a', 'b'].map((name) => new FaultyNode(name));
const [a, b] = nodes;
const [root, servers] = [tempFolder(), {}];

beforeAll(async () => {
  servers.s3 = await startGarage();
  Object.assign(process.env, servers.s3.env);
  await Promise.all(nodes.map((node) => node.listen()));
  Object.assign(a, { peers: [b], settings: { key: randomBytes(32), scrubEveryMs: 0 } });
  Object.assign(b, { peers: [a], settings: { scrubEveryMs: 0 } });
});

afterAll(async () => {
  await Promise.all([...nodes.map((node) => node.close()), servers.s3?.remove()]);
  rmSync(root, { recursive: true, force: true });
});

async function useBlobs(kind) {
  a.hot = kind;
  await a.configure();
}

/** One whole lap, now. */
async function collect() {
  await a.db.collection('leases').deleteOne({ _id: 'mesh/collect' });
  await collectOrphans(a.context, await a.database.open());
}

const newFile = (head = {}) => new Sample({ sizes: [17_000, 100, 17_000], ...head });

async function storedFile(head?) {
  const file = newFile(head);
  await a.store(file, 2);
  return file;
}

async function expectServedAlone({ id, bytes }) {
  for (const node of nodes) expect(sha256(await node.contentAlone(id)), `on ${node.name}`).toBe(sha256(bytes));
}

async function expectDeleted({ id }) {
  for (const node of nodes) expect((await node.request(`/files/${id}/content`)).status).toBe(410);
}

/** Behind the product's back, so that no repair can hide a fault. Only a purge may take bytes before their records. */
async function expectSoundStore(node, earlier) {
  const all = await node.db.collection('files').find().toArray();
  const passedOver = all.filter(({ _id, state, keptUntil }) => earlier.has(_id) || (state === 'deleted' && !keptUntil));
  const ids = new Set(passedOver.map(({ _id }) => _id));
  const fragments = (await largeFragments(node)).filter(({ _id }) => !ids.has(_id.split(':')[0]));
  expect(await withoutBytes(node, fragments), `every record of ${node.name} has its bytes`).toEqual([]);
  for (const { _id, total } of all.filter(({ _id, state }) => state === 'complete' && !ids.has(_id)))
    expect(await node.db.collection('fragments').countDocuments(ofFiles([_id])), 'complete is whole').toBe(total);
}

// An operation prepares itself, and gives its `act`, which throws unless the answer is yes, and the `check` of that yes.
// Another try must do the rest of an act that was cut short.

function storeThrough(first) {
  return async () => {
    const [file, whole] = [newFile(), newFile()];
    async function act() {
      await first.ingest([file.part(1, 2)], 2);
      const outcomes = await first.ingest([file.closing(3), whole.whole()], 2);
      if (!outcomes.every(({ receipt }) => receipt)) throw new Error('no receipt');
    }
    return { act, check: () => expectServedAlone(file).then(() => expectServedAlone(whole)) };
  };
}

async function mend() {
  const file = await storedFile();
  const [{ place, key, offset }] = await largeFragments(a, ofFiles([file.id]));
  await (place ? place.flipBit(key, offset + 100) : flipStoredBit(a.db, file.id, 1));
  await clientOf(a).verify(file.id);
  expect((await a.info(file.id)).state).toBe('receiving');
  const act = () => a.tick().then(async () => expect((await a.info(file.id)).state).toBe('complete'));
  return { act, check: () => expectServedAlone(file) };
}

function deleteThrough(first, purge) {
  return async () => {
    const file = await storedFile();
    async function act() {
      expect((await clientOf(first).delete(file.id, { purge })).confirmed).toBe(true);
      if (purge) await a.tick();
    }
    async function check() {
      await expectDeleted(file);
      if (purge) expect(await remainsOf(a, [file.id])).toEqual([]);
      else await expectServedAlone({ ...file, id: (await clientOf(a).restore(file.id)).id });
    }
    return { act, check };
  };
}

function restoreThrough(first) {
  return async () => {
    const file = await storedFile();
    await clientOf(a).delete(file.id);
    async function check() {
      const versions = await a.files({ filename: file.head.filename });
      expect(versions).toMatchObject([{ restoredFrom: file.id }]);
      await expectServedAlone({ ...file, id: versions[0].id });
      await expectDeleted(file);
    }
    return { act: () => clientOf(first).restore(file.id), check };
  };
}

function moveFrom(from) {
  return async (to) => {
    // Each round starts with nothing else to move.
    for (const name of ['files', 'fragments', 'blobs'])
      await Promise.all(nodes.map((node) => node.db.collection(name).deleteMany()));
    await useBlobs(from);
    const file = await storedFile();
    await useBlobs(to);
    const task = await clientOf(a).startTask({ type: 'move-blobs' });
    async function act() {
      await a.taskTick();
      expect(await finish(a, task)).toMatchObject({ state: 'done', failed: 0 });
    }
    async function check() {
      const fragments = await largeFragments(a, ofFiles([file.id]));
      expect(fragments.map(({ place }) => place)).toEqual([a.places[to], a.places[to]]);
      const left = from === 'mongo' ? await a.db.collection('blobs').distinct('_id') : await a.places[from].keys();
      expect(left.filter((key) => key.includes(file.id))).toEqual([]);
      await expectServedAlone(file);
    }
    return { act, check };
  };
}

/** What crashes left a day ago: a fragment without its file, and blobs that no record names. */
async function collectLeftovers(kind) {
  const [file, dayAgo] = [await storedFile(), new Date(Date.now() - 86_400_000)];
  const [stray, { storeId }] = [`${newFile().id}:000000001`, await a.database.open()];
  const unnamed = kind === 'mongo' ? `${stray}:0:0` : `${storeId}/${newBlobName(`${file.id}:000000001`, 1, dayAgo)}`;
  await a.db.collection('fragments').insertOne({ _id: stray, length: 1, data: randomBytes(1), creationDate: dayAgo });
  if (kind === 'mongo') await a.db.collection('blobs').insertOne({ _id: unnamed, data: randomBytes(9), at: dayAgo });
  else {
    mkdirSync(dirname(join(a.places.folder.target, unnamed)), { recursive: true });
    writeFileSync(join(a.places.folder.target, unnamed), 'left');
  }
  async function check() {
    expect(await a.db.collection('fragments').findOne({ _id: stray })).toBeNull();
    expect(await allBlobs(a)).not.toContain(unnamed);
    await expectServedAlone(file);
  }
  return { act: collect, check };
}

async function closeRun() {
  const name = `run-${randomBytes(4).toString('hex')}`;
  const file = await storedFile({ filename: `${name}/DONE` });
  const line = { path: 'DONE', timestamp: file.head.timestamp, size: file.bytes.length, sha256: file.sha256 };
  // So many that the list needs a blob.
  const folders = Array.from({ length: 60 }, () => randomBytes(300).toString('base64url'));
  const act = () => clientOf(a).closeRun({ producer: 'p1', name, files: [line], folders, copies: 2 });
  async function check() {
    for (const node of nodes) {
      const { runs } = await clientOf(node).runs({ name });
      expect(runs).toMatchObject([{ state: 'complete' }]);
      expect(await clientOf(node).runChecksums(runs[0].id)).toBe(`${file.sha256}  DONE\n`);
    }
  }
  return { act, check };
}

const stops = {
  'a crash before': async () => a.crash(),
  'a crash after': (write) => write().finally(() => a.crash()),
  'a lap of the collector before': async (write) => {
    await collect();
    // A tick may have taken the lap over.
    const ended = { _id: 'mesh/collect', 'cursors.lap.endedAt': { $exists: true } };
    await until('the lap has ended', () => a.db.collection('leases').findOne(ended));
    return write();
  },
};

const concerns = (stop, what) => !stop.includes('collector') || ['files', 'fragments', 'blobs', 'place'].includes(what);

/** Resolves with false if the operation has no such write. */
async function stopAt(operation, kind, stop, position) {
  const earlier = new Set(await a.db.collection('files').distinct('_id'));
  const { act, check } = await operation(kind);
  // Rows for the last round's downloads would otherwise be written whenever their timer ends.
  await a.context.audit.flush();
  const [writes, stopped] = [[], []];
  a.onWrite = (what, write) => {
    if (!concerns(stop, what) || writes.push(what) < position) return write();
    a.onWrite = undefined;
    stopped.push(stops[stop](write));
    return stopped[0];
  };
  const failure = await act().then(
    () => undefined,
    (error) => error,
  );
  a.onWrite = undefined;
  try {
    // The act may have its answer before the write ends, and with that the crash comes.
    await Promise.allSettled(stopped);
    const crashed = a.down;
    if (crashed) await a.dead();
    else await Promise.all(stopped);
    for (const node of nodes) await expectSoundStore(node, earlier);
    if (crashed) await a.recover();
    if (failure && !crashed) throw failure;
    if (failure) await until('another try gets its yes', () => act().then(() => true));
    await check();
    expect([...a.bugs, ...b.bugs]).toEqual([]);
  } catch (cause) {
    if (a.down) await a.recover();
    throw new Error(`${stop} the last of these writes: ${writes.join(', ')}`, { cause });
  }
  return stopped.length > 0;
}

const everyOperation = {
  storing: storeThrough(a),
  'storing for a peer': storeThrough(b),
  mending: mend,
  deleting: deleteThrough(a, false),
  purging: deleteThrough(a, true),
  'purging for a peer': deleteThrough(b, true),
  restoring: restoreThrough(a),
  'restoring for a peer': restoreThrough(b),
  collecting: collectLeftovers,
  'closing a run': closeRun,
};

// A folder and a bucket get the same writes in the same order.
const operations = {
  mongo: { ...everyOperation, 'moving from a bucket': moveFrom('s3') },
  folder: { ...everyOperation, 'moving from MongoDB': moveFrom('mongo') },
  s3: { storing: everyOperation.storing, 'moving from a folder': moveFrom('folder') },
};

const points = {};
afterAll(() => console.log('Points tried:', points));

describe.each(Object.keys(operations))('with blobs in %s', (kind) => {
  test.each(Object.entries(operations[kind]))('%s can stop at any write', async (name, operation) => {
    Object.assign(a, { hot: kind, bugs: [], places: await makePlaces(join(root, kind, name), servers.s3) });
    for (const node of nodes) await node.reset();
    for (const node of nodes) await node.tick();
    for (const stop of Object.keys(stops)) {
      if (stop.includes('collector') && !/^(storing|mending|restoring|moving|closing)/.test(name)) continue;
      let position = 1;
      while (await stopAt(operation, kind, stop, position)) position++;
      expect(position, 'it has several writes').toBeGreaterThan(2);
      points[stop] = (points[stop] ?? 0) + position - 1;
    }
  });
});
