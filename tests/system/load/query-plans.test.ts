import { expect, test } from 'vitest';
import { chunk } from '../../../shared/base/arrays.ts';
import { KiB, limits } from '../../../shared/base/limits.ts';
import { tickUntil, useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';

const [a, b] = useNodes('a', 'b');

/** The collections that grow with the files. The others hold a document for each peer, job or producer. */
const growing = ['files', 'fragments', 'blobs', 'stats', 'changes', 'audit'];
const stored = 6000;

async function everydayWork(old) {
  const [small, large] = [new Sample(), new Sample({ sizes: Array(20).fill(20 * KiB) })];
  const bare = new Sample({ sizes: Array(20).fill(512), bare: true });
  await a.store(small, 2);
  await a.ingest([large.part(1, 2, 3)], 2);
  await a.post('/ingest', bare.json(1));
  for (const node of [a, b]) await node.tick();
  await a.ingest([large.whole(), old.closing()], 2);
  for (let index = 2; index <= 20; index++) await a.post('/ingest', bare.json(index));
  await a.content(large.id);
  await a.delete(small.id);
  await a.json(`/files/${small.id}/restore`, { method: 'POST' });
  await a.purge(large.id);
  for (const node of [a, b, a]) await node.tick();
  const { next } = await a.json('/files');
  const since = new Date().toISOString();
  const lists = [`cursor=${next}`, 'producer=p1', `filename=${old.head.filename}`, 'prefix=none', `since=${since}`];
  const pages = [...lists, 'state=receiving', 'state=deleted'].map((query) => `/files?${query}`);
  pages.push('/tree/', '/tree/p1/', `/tree/p1/${old.head.filename}`);
  for (const path of [...pages, `/files/${large.id}/fragments`, '/changes', '/status', '/stats', '/metrics']) {
    expect((await a.request(path)).status, path).toBe(200);
  }
}

/** The profiler's entry as commands that `explain` takes. */
function explainable({ op, ns, command }) {
  const { lsid, $db, writeConcern, ...rest } = command;
  if (op === 'update') return { update: ns.split('.')[1], updates: [rest] };
  if (op === 'remove') return { delete: ns.split('.')[1], deletes: [rest] };
  return rest.find || rest.aggregate ? rest : undefined;
}

test('no everyday query scans a collection, or reads more than a few pages of one', async () => {
  await a.configure({ trashMs: 60_000 });
  const files = Sample.many(stored);
  for (const some of chunk(files, limits.page)) await a.store(some, 2);
  await tickUntil([a, b], async () => expect(await a.status()).toMatchObject({ backlog: 0, filesShortOfCopies: 0 }));

  await a.db.createCollection('system.profile', { capped: true, size: 50_000_000 });
  await a.db.setProfilingLevel('all');
  await everydayWork(files[0]);
  await a.db.setProfilingLevel('off');

  const ns = { $in: growing.map((name) => `${a.db.databaseName}.${name}`) };
  const queries = await a.db
    .collection('system.profile')
    .find({ ns, planSummary: { $exists: true } })
    .toArray();
  expect(queries.length).toBeGreaterThan(100);
  const faults = [];
  for (const query of queries) {
    const command = explainable(query);
    const plan = command ? JSON.stringify(await a.db.command({ explain: command, verbosity: 'queryPlanner' })) : '';
    const read = Math.max(query.keysExamined, query.docsExamined);
    if (`${query.planSummary}${plan}`.includes('COLLSCAN') || read > stored / 2) {
      faults.push(`${query.planSummary} read ${read}: ${JSON.stringify(query.command).slice(0, 300)}`);
    }
  }
  expect(faults).toEqual([]);
});
