import { beforeEach, expect, test } from 'vitest';
import { assemble } from '../../../node/functions.ts';
import { limits, MiB } from '../../../shared/base/limits.ts';
import { fragmentKey } from '../../../shared/store/keys.ts';
import { run, runJson, textFile, treeOf, workFolder } from '../../cli/support.ts';
import { clientOf } from '../../functions/services/support.ts';
import { refusal, stall, tickUntil, useNodes } from '../../support/in-process.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';
import { finish, runTask, taskShows } from '../../tasks/support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
const files = Array.from({ length: 40 }, (_, i) => textFile(`run/${i} +&%`));
const tree = Object.fromEntries(files.map(({ head }) => [head.filename, head.filename]));
const full = { minFreeBytes: Number.MAX_SAFE_INTEGER };
const settle = () =>
  tickUntil(nodes, async () => {
    for (const node of nodes) expect(await node.json('/files')).toMatchObject({ behind: null });
  });

beforeEach(async () => {
  await a.store(files, 3);
  await settle();
});

/** Node c on an empty store, with the first five files. */
async function wipe() {
  await c.empty();
  await c.postBatch(
    files.slice(0, 5).map((file) => file.whole()),
    `/sync-receive?from=a&storeId=${(await a.status()).storeId}`,
  );
}

test('on a new store, get, ls and rm cover the mesh, and /files says that it is behind', async () => {
  await wipe();
  expect(await c.json('/files')).toMatchObject({ files: { length: 5 }, behind: { cause: 'new' } });
  const cwd = workFolder();
  expect(await run(c, ['get', '--prefix', 'run/'], { cwd })).toMatchObject({ code: 0, err: '' });
  expect(treeOf(cwd)).toEqual(tree);
  expect((await runJson(c, ['ls', 'run/1 +&'])).json).toHaveLength(1);
  expect((await runJson(c, ['ls'])).json).toHaveLength(40);
  expect(await runJson(c, ['ls', '--scope', 'node'])).toMatchObject({
    json: { length: 5 },
    err: expect.stringContaining('is behind'),
  });
  expect((await run(c, ['rm', '--prefix', 'run/', '--yes'])).code).toBe(0);
  expect(await a.files()).toEqual([]);
});

test("a name's newest version is the mesh's, and not one that the other nodes have deleted", async () => {
  const [old, newer, newest] = [1, 2, 3].map((timestamp) => textFile('f', `version ${timestamp}`, { timestamp }));
  await a.store([old, newest], 3);
  c.down = true;
  await a.store(newer, 2);
  await a.delete(newest.id);
  c.down = false;
  expect(await run(c, ['get', 'f', '-o', '-'])).toEqual({ code: 0, out: 'version 2', err: '' });
});

test('the pages of the mesh miss no file while the node fills, and the client gives each once', async () => {
  await wipe();
  const ids = [];
  for (let cursor = ''; cursor !== null; await c.tick()) {
    const page = await c.json(`/files?scope=mesh&limit=7&cursor=${cursor}`);
    ids.push(...page.files.map(({ id }) => id));
    cursor = page.next;
  }
  expect(new Set(ids)).toEqual(new Set(files.map(({ id }) => id)));

  await a.store(Sample.many(limits.page));
  await b.store(Sample.many(10));
  const listed = [];
  for await (const { id } of clientOf(c).files({ scope: 'mesh' })) listed.push(id);
  expect([listed.length, new Set(listed).size]).toEqual([1050, 1050]);
});

test('a peer that falls silent between two pages ends the listing', async () => {
  const { next } = await a.json('/files?scope=mesh&limit=7');
  b.down = true;
  expect(await refusal(a.request(`/files?scope=mesh&limit=7&cursor=${next}`))).toEqual([503, 'busy']);
});

test('a refilled peer does not make old files look new', async () => {
  await a.db
    .collection('files')
    .updateMany({}, { $set: { at: new Date('2020-01-01'), storedAt: new Date('2020-01-01') } });
  expect((await runJson(a, ['ls', '--since', '2021-01-01'])).json).toEqual([]);
});

test('a new store whose peers are silent does not pass its few files off as all', async () => {
  await wipe();
  a.down = b.down = true;
  const cwd = workFolder();
  for (const args of [
    ['get', '--prefix', 'run/'],
    ['get', files[0].head.filename],
    ['ls'],
    ['rm', '--prefix', 'run/', '--yes'],
  ])
    expect(await run(c, args, { cwd })).toMatchObject({
      code: 1,
      out: '',
      err: expect.stringMatching(/node c is behind.*no answer from a, b/),
    });
  expect((await run(c, ['get', '--prefix', 'run/', '--scope', 'node'], { cwd })).code).toBe(0);
  expect(Object.keys(treeOf(cwd))).toHaveLength(5);
});

test('a lone node that was up to date serves its files and says so, but never says that there is no such file', async () => {
  a.down = b.down = true;
  const cwd = workFolder();
  const caveat = 'dropmesh: no answer from a, b, so this covers what the other nodes know\n';
  expect(await run(c, ['get', '--prefix', 'run/'], { cwd })).toMatchObject({ code: 0, err: caveat });
  expect(treeOf(cwd)).toEqual(tree);
  expect(await run(c, ['get', 'other'], { cwd })).toMatchObject({
    code: 1,
    err: expect.stringContaining('a, b did not'),
  });
});

test('a lone node fails on just the files that it has heard of and lacks', async () => {
  await c.configure(full);
  await a.store(textFile('run/late'), 2);
  await tickUntil(nodes, async () => expect((await c.json('/files')).behind).toMatchObject({ cause: 'missing' }));
  a.down = b.down = true;
  const cwd = workFolder();
  expect(await run(c, ['get', '--prefix', 'run/'], { cwd })).toMatchObject({
    code: 1,
    err: expect.stringMatching(/run\/late: .*node c is behind/),
  });
  expect(treeOf(cwd)).toEqual(tree);
});

test('two nodes that answer are enough, though a third died with news for both', async () => {
  for (const node of [a, b]) await node.db.collection('meta').updateOne({ _id: 'peer:c' }, { $set: { untold: true } });
  c.down = true;
  expect(await runJson(a, ['ls'])).toMatchObject({ code: 0, json: { length: 40 } });
  b.down = true;
  expect(await run(a, ['ls'])).toMatchObject({ code: 1, err: expect.stringContaining('latest changes of node c') });
});

test('a damaged copy stays in the list', async () => {
  await flipStoredBit(a.db, files[0].id);
  await expect(a.contentAlone(files[0].id)).rejects.toThrow('damaged');
  const listed = (await a.json('/files')).files;
  expect([listed.length, listed.find(({ id }) => id === files[0].id)?.state]).toEqual([40, 'receiving']);
});

test('an export on a new store waits, says why, and then has every file', async () => {
  const out = workFolder();
  await wipe();
  await c.configure({ ...full, tasks: { folders: { out } } });
  c.context.log.level = 'silent';
  const task = await clientOf(c).startTask({ type: 'export', params: { producer: 'p1' } });
  await c.taskTick();
  expect((await taskShows(c, task, { state: 'running' })).error).toContain('node c is behind');
  await c.configure({ tasks: { folders: { out } } });
  expect(await finish(c, task)).toMatchObject({ state: 'done', succeeded: 40 });
  expect(treeOf(`${out}/p1`)).toEqual(tree);

  a.down = b.down = true;
  await c.db.collection('meta').updateMany({ _id: /^peer:/ }, { $set: { comparedAt: new Date() } });
  expect((await runTask(c, 'export')).notes).toEqual([expect.stringContaining('no answer from a, b')]);
});

test('a wiped store that has taken a file while its peers were away is still behind', async () => {
  await c.empty();
  a.down = b.down = true;
  await c.store(textFile('run/new'));
  expect(await run(c, ['ls'])).toMatchObject({ code: 1, err: expect.stringContaining('node c is behind') });
});

test('an export leaves out a version that the other nodes have deleted', async () => {
  const out = workFolder();
  const [old, newest] = [1, 2].map((timestamp) => textFile('f', `version ${timestamp}`, { timestamp }));
  await a.store([old, newest], 3);
  c.down = true;
  await a.delete(newest.id);
  c.down = false;
  await c.configure({ tasks: { folders: { out } } });
  await runTask(c, 'export', { prefix: 'f' });
  expect(treeOf(out)).toEqual({ 'p1/f': 'version 1' });
});

test('an export fails on just the file that no node can give it, and says what `until` left out', async () => {
  const out = workFolder();
  const until = new Date().toISOString();
  const lost = textFile('run/lost');
  await a.store(lost);
  await flipStoredBit(a.db, lost.id);
  await a.tick();
  await c.empty();
  await c.configure({ tasks: { folders: { out } } });
  c.context.log.level = 'silent';
  const task = await runTask(c, 'export');
  expect(task).toMatchObject({ state: 'done', succeeded: 40, failed: 1 });
  expect(task.errors).toEqual({ [`${lost.id} p1/run/lost`]: 'no node that answers holds this file whole' });
  expect((await runTask(c, 'export', { until })).notes).toEqual([expect.stringContaining('Left out: 40 of the files')]);
});

test('a node is not behind for good for a file whose only holder has gone back to before it was whole', async () => {
  const file = new Sample({ sizes: [9, 9] });
  const [records, fragments] = ['files', 'fragments'].map((name) => a.db.collection(name));
  for (const node of [b, c]) await node.configure(full);
  await a.ingest([file.part(1)], 1);
  const backup = await records.findOne({ _id: file.id });
  await a.ingest([file.closing(2)], 1);
  await tickUntil(nodes, async () => expect((await c.json('/files')).behind).toMatchObject({ cause: 'missing' }));
  await records.replaceOne({ _id: file.id }, backup);
  await fragments.deleteOne({ _id: fragmentKey(file.id, 2) });
  await settle();
});

test('a node with --no-delete does not wait for ever for a file that the others have deleted', async () => {
  const late = textFile('late');
  await c.configure({ ...full, noDelete: true });
  await a.store(late, 2);
  await tickUntil(nodes, async () => expect((await c.json('/files')).behind).toMatchObject({ cause: 'missing' }));
  await a.delete(late.id);
  await tickUntil(nodes, async () => expect((await c.status()).refill.filesMissing).toBe(0));
});

test('a peer that serves no list is not taken for failing', async () => {
  b.app = assemble(b.context, ['sync-receive', 'status']);
  expect(await a.json('/files?scope=mesh')).toMatchObject({ files: { length: 40 }, silent: ['b'] });
  expect((await a.status()).peers).toMatchObject([{ healthy: true }, { healthy: true }]);
});

test('downloads that wait for a peer do not hold up those of local files', async () => {
  const [local, remote] = [1, 2].map(() => new Sample({ sizes: [MiB] }));
  await a.store(local);
  await b.store(remote);
  const stalled = stall(b, '/rpc/mesh/pull');
  const waiting = Array.from({ length: limits.readTurns }, () => a.content(remote.id));
  await until('all wait', () => b.calls.filter((path) => path === '/rpc/mesh/pull').length === limits.readTurns);
  expect(await a.content(local.id)).toHaveLength(MiB);
  stalled.release();
  await Promise.all(waiting);
});
