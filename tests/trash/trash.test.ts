import { beforeEach, expect, test } from 'vitest';
import { run, runJson, textFile, workFolder } from '../cli/support.ts';
import { collect } from '../shared/blobs/places.ts';
import { refusal, useNodes } from '../support/in-process.ts';
import { scrape } from '../support/metrics.ts';
import { Sample } from '../support/sample.ts';
import { runTask } from '../tasks/support.ts';
import { age, clientOf, ticks, week, withTrash } from './support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
beforeEach(() => withTrash(nodes).then(() => ticks(nodes, 1)));

const inTrash = () => Promise.all(nodes.map(async (node) => (await node.status()).trash.files));
const pieces = () => Promise.all(nodes.map((node) => node.storedPieces()));

test('a deleted file answers 410 at once, and each node keeps its bytes from when it heard', async () => {
  const file = new Sample({ filename: 'd/f', sizes: [100, 50_000] });
  await a.store(file, 3);
  c.down = true;
  const { err } = await run(a, ['rm', 'd/f']);
  const info = await a.info(file.id);
  expect(Date.parse(info.restorableUntil) - Date.parse(info.deletedAt)).toBeGreaterThanOrEqual(week);
  expect(err).toContain(`dropmesh: \`dropmesh restore\` can undo this until ${info.restorableUntil.slice(0, 19)}Z\n`);
  expect(await refusal(b.request(`/files/${file.id}/content`))).toEqual([410, 'deleted']);
  for (const node of [a, b]) await age(node, week / 2);
  c.down = false;
  await ticks(nodes);
  await collect(a);
  expect(await pieces()).toEqual([3, 3, 3]);

  const trash = { files: 1, bytes: 50_100 };
  expect(await a.status()).toMatchObject({ trash });
  expect(await scrape(a)).toMatchObject({ dropmesh_trash_files: 1, dropmesh_trash_bytes: 50_100 });
  for (const query of [{}, { producer: 'p1' }, { prefix: 'd' }])
    expect((await clientOf(a).usage(query)).total).toMatchObject({ stored: { files: 0 }, trash });
  expect((await run(a, ['du'])).out).toMatch(/TRASH.*\n.* 1 \(48.9 KiB\) +p1/);
  expect((await run(a, ['status'])).out).toContain('1 file (48.9 KiB) in the trash');

  for (const node of nodes) await age(node, week / 2 + 1000);
  await ticks(nodes);
  expect([await pieces(), await inTrash()].map(String)).toEqual(['0,0,3', '0,0,1']);
  await age(c, week);
  await ticks(nodes);
  expect(await pieces()).toEqual([0, 0, 0]);
  expect(await run(b, ['restore', file.id])).toMatchObject({ code: 1, err: expect.stringContaining('was purged') });
});

test('bytes that arrive again, and a backlog, do not empty the trash', async () => {
  const file = new Sample();
  await a.store(file);
  b.down = c.down = true;
  await a.delete(file.id);
  b.down = c.down = false;
  expect(await a.ingest([file.whole()])).toMatchObject([{ error: { code: 'deleted' } }]);
  await ticks(nodes);
  expect(await a.status()).toMatchObject({ backlog: 0 });
  expect(await b.content((await clientOf(b).restore(file.id)).id)).toEqual(file.bytes);
});

test('an unfinished upload, and any file without a trash, is not kept', async () => {
  const [unfinished, whole] = [new Sample({ sizes: [9, 9] }), new Sample()];
  await a.ingest([unfinished.part(1)]);
  await a.delete(unfinished.id);
  await expect(clientOf(a).restore(unfinished.id)).rejects.toThrow('never whole');
  await withTrash(nodes, { trashMs: 0 });
  await a.store(whole, 3);
  expect((await run(a, ['rm', whole.id])).err).toContain('1 file cannot be restored');
  await ticks(nodes);
  expect(await pieces()).toEqual([0, 0, 0]);
});

test('a purge skips or empties the trash on every node, also on one that was down', async () => {
  const [direct, trashed, live, other] = ['d/direct', 'd/trashed', 'd/live', 'e'].map((name) => textFile(name));
  await a.store([direct, trashed, live, other], 3);
  for (const { id } of [trashed, other]) await a.delete(id);
  c.down = true;
  expect(await runJson(a, ['rm', 'd/direct', '--purge'])).toMatchObject({
    json: [{ result: 'deleting', restorableUntil: null }],
    err: expect.stringContaining('some node has yet to hear'),
  });
  expect((await runJson(b, ['rm', '--prefix', 'd/', '--purge', '--only-trash', '--yes'])).json).toMatchObject([
    { id: trashed.id },
  ]);
  expect((await run(b, ['rm', live.id, '--purge', '--only-trash'])).err).toContain('not in the trash');
  await expect(clientOf(a).restore(trashed.id)).rejects.toMatchObject({ code: 'purged' });
  c.down = false;
  // The sweep alone has to bring the news.
  for (const { db } of [a, b]) await db.collection('files').updateMany({}, { $set: { pending: [] } });
  await ticks(nodes);
  expect([await pieces(), await inTrash()].map(String)).toEqual(['2,2,2', '1,1,1']);
  expect(await c.tick()).toMatchObject({ swept: 0 });
  expect((await clientOf(a).audit({ prefix: 'd/trashed' })).rows).toMatchObject([
    { node: 'a' },
    { detail: 'purged from the trash' },
  ]);
});

test('only flags, and never the environment, answer the question or purge', async () => {
  await a.store([textFile('d/1'), textFile('e')], 3);
  const env = { DROPMESH_YES: 'true', DROPMESH_PURGE: 'true' };
  expect(await run(a, ['rm', '--prefix', 'd/'], { env })).toMatchObject({
    code: 2,
    err: expect.stringContaining('--yes'),
  });
  expect((await run(a, ['rm', 'e'], { env })).err).toContain('can undo');
  expect(await a.files()).toHaveLength(1);
});

test('what --retain removed can be restored', async () => {
  const file = new Sample();
  await a.store(file, 3);
  await a.db.collection('files').updateMany({}, { $set: { at: new Date(0) } });
  await withTrash([a], { retainMs: 86_400_000 });
  await ticks(nodes);
  expect(await c.info(file.id)).toMatchObject({ state: 'deleted', deletedBy: '(retain)' });
  const { id } = await clientOf(c).restore(file.id);
  await ticks(nodes);
  expect(await a.contentAlone(id)).toEqual(file.bytes);
});

test('a node that is short of room empties its own trash, and the peers stop counting on it', async () => {
  const file = new Sample();
  await a.store(file, 2);
  await a.delete(file.id);
  await withTrash([a], { minFreeBytes: Number.MAX_SAFE_INTEGER });
  await ticks(nodes);
  expect(await inTrash()).toEqual([0, 1, 0]);
  expect(await scrape(a)).toMatchObject({ dropmesh_trash_dropped_files_total: 1 });
  for (const node of nodes) expect((await node.info(file.id)).restorableUntil).not.toBeNull();
  await withTrash([b], { minFreeBytes: Number.MAX_SAFE_INTEGER });
  await ticks(nodes);
  for (const node of nodes) expect((await node.info(file.id)).restorableUntil).toBeNull();
});

test('move-blobs takes the trash along', async () => {
  const [first, second] = [workFolder(), workFolder()];
  const blobs = (target) => ({ blobs: { target, key: Buffer.alloc(32, 1) } });
  await withTrash([a], blobs(first));
  const file = new Sample({ sizes: [50_000, 50_000] });
  await a.store(file);
  b.down = c.down = true;
  await a.delete(file.id);
  b.down = c.down = false;
  await withTrash([a], blobs(second));
  expect(await runTask(a, 'move-blobs')).toMatchObject({ outcomes: { moved: 1 } });
  await collect(a);
  expect((await a.status()).places.filter(({ bytes }) => bytes > 0)).toMatchObject([{ target: second }]);
  expect(await a.contentAlone((await clientOf(a).restore(file.id)).id)).toEqual(file.bytes);
});
