import { beforeEach, describe, expect, test } from 'vitest';
import { defineService } from '../../client/index.ts';
import { encodeBatch } from '../../shared/protocol/batch.ts';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { workFolder } from '../cli/support.ts';
import { callRoute, file, javaStats, routes } from '../functions/routes.ts';
import { refusal, useNodes } from '../support/in-process.ts';
import { scrape } from '../support/metrics.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { cleanReport, Sample } from '../support/sample.ts';
import { apiOf, clientOf, put, secretOf, secure, tick, token } from './support.ts';

const [a, b] = useNodes('a', 'b');
const everything = ['read', 'send', 'delete', 'admin'];
beforeEach(() => secure([a, b]));

const send = (node, parts, secret = token) =>
  apiOf(node, secret).json('/ingest', { method: 'POST', body: Buffer.concat(encodeBatch(parts)) });

/** What each route answers a key with every right, about a file, task or key outside its scope. Peers' routes refuse any key. */
const outside = {
  200: [
    'GET /versions',
    ...javaStats.map((path) => `GET ${path}`),
    ...['/files', '/changes', '/stats', '/status', '/', '/progress', '/metrics', '/openapi.json'].map(
      (path) => `GET ${path}`,
    ),
    ...['GET /search', 'GET /usage', 'POST /rpc/mesh-files/read', 'GET /tasks', 'GET /keys', 'GET /audit'],
    ...['GET /runs', 'GET /changes/runs', 'GET /tree/'],
  ],
  404: [
    'GET /archive',
    ...['', '/content', '/fragments', '/proof'].map((end) => `GET /files/:id${end}`),
    ...['', '/files', '/SHA256SUMS'].map((end) => `GET /runs/:id${end}`),
    ...['GET /tree/*', 'POST /links'],
    ...['HEAD /files/:id/content', 'DELETE /files/:id', 'POST /files/:id/restore', 'DELETE /keys/:name'],
    ...['GET /tasks/:id', 'GET /tasks/:id/failures', 'PATCH /tasks/:id', 'POST /tasks/:id/retry', 'DELETE /tasks/:id'],
  ],
  403: [
    ...['/ingest', '/files', '/api/consumer/fragment/:md5', '/sync-tick', '/task-tick', '/tasks', '/keys'].map(
      (path) => `POST ${path}`,
    ),
    ...['withdraw', 'forget', 'check', 'report', 'find'].map((method) => `POST /rpc/uploads/${method}`),
    'POST /runs',
    ...['GET', 'POST', 'PUT', 'DELETE'].map((method) => `${method} /locks/:node/:key{.+}`),
    'GET /events',
  ],
};

describe.each([
  ['a producer', { producers: ['p2', 'p3'] }, { producer: 'p2', filename: 'theirs/own.txt' }],
  ['a prefix', { prefix: 'mine/' }, { producer: 'p1', filename: 'mine/own.txt' }],
  ['both', { producers: ['p1'], prefix: 'mine/' }, { producer: 'p1', filename: 'mine/own.txt' }],
])('a key that is limited to %s', (_name, scope, own) => {
  /** Files in every state, a report, a task and a key. All have "theirs" in their names. */
  async function fillOutside() {
    const [trashed, damaged] = ['trashed', 'damaged'].map((name) => new Sample({ filename: `theirs/secret-${name}` }));
    const unfinished = new Sample({ filename: 'theirs/secret-unfinished', sizes: [1, 1] });
    await send(a, [file.whole(), trashed.whole(), damaged.whole(), unfinished.closing(1)]);
    await clientOf(a).delete(trashed.id);
    await tick(a, b);
    for (const node of [a, b]) await flipStoredBit(node.db, damaged.id);
    await clientOf(a).verify(damaged.id);
    await tick(a, b);
    const report = { ...cleanReport, stuck: 1, problems: [{ filename: 'theirs/secret', state: 'stuck', reason: 'x' }] };
    for (const node of [a, b]) await apiOf(node).post('/rpc/uploads/report', toMsgpack({ producer: 'p1', report }));
    await tick(a, b);
    await secretOf(a, 'theirs', ['read'], { producers: ['p1'], prefix: 'theirs/secret' });
    await apiOf(a).content(file.id);
    return clientOf(a).startTask({ type: 'scrub', params: { producer: 'p1', prefix: 'theirs/secret' } });
  }

  test('learns and changes nothing outside it, on any route', async () => {
    const task = await fillOutside();
    const headers = { authorization: `Bearer ${await secretOf(a, 'lab', everything, scope)}` };
    const files = () => Promise.all(['complete', 'receiving', 'deleted'].map((state) => apiOf(a).files({ state })));
    const before = await files();
    for (const row of routes) {
      const line = `${row[1]} ${row[2]}`;
      let status = row[0] === 'full' ? '403' : Object.keys(outside).find((status) => outside[status].includes(line));
      // A watcher with a prefix still reports its folder, and `find` answers null for a name outside it.
      if (/\/(report|find)$/.test(line) && own.producer === 'p1') status = '200';
      const response = await callRoute(a, row, headers, task.id);
      expect(`${line} ${response.status}`).toBe(`${line} ${status}`);
      expect(`${line} ${await response.text()}`).not.toMatch(new RegExp(`theirs/secret|${file.id}|${task.id}`));
    }
    expect(await files()).toEqual(before);
    expect(await clientOf(a).task(task.id)).toMatchObject({ state: 'running' });
  });

  test('has its own files listed and counted, and no others', async () => {
    const secret = await secretOf(a, 'lab', everything, scope);
    const client = clientOf(a, secret);
    const mine = await client.put('12345', own);
    const gone = await client.put('123', { ...own, filename: `${own.filename}.old` });
    await client.delete(gone.id);
    await fillOutside();
    await put(b, 'theirs/secret-on-b');
    await tick(a);

    for (const node of ['node', 'mesh']) {
      expect((await client.list({ scope: node, limit: 1 })).files).toMatchObject([{ id: mine.id }]);
      expect((await client.list({ scope: node, state: 'deleted' })).files).toMatchObject([{ id: gone.id }]);
    }
    expect(await client.list({ scope: 'mesh', prefix: 'theirs/secret' })).toMatchObject({ files: [], next: null });
    expect((await client.search({ q: 't' })).files).toMatchObject([{ id: mine.id }]);
    const first = await client.changes({ limit: 2 });
    const rest = await client.changes({ after: first.next });
    expect([...first.changes, ...rest.changes].map(({ id }) => id)).toEqual([mine.id, gone.id, gone.id]);
    const total = { stored: { files: 1, bytes: 5 }, unfinished: { files: 0 }, trash: { files: 1, bytes: 3 } };
    for (const query of [{}, { prefix: own.filename[0] }, { producer: own.producer }])
      expect((await client.usage(query)).total).toMatchObject(total);
    // With a prefix, the counts come from the files that are still there.
    expect(await client.stats({ interval: '30d' })).toMatchObject([{ count: scope.prefix ? 1 : 2 }]);
    const status = await client.status();
    expect(status).toMatchObject({ trash: total.trash, damaged: [], refill: { filesLeft: 0 }, findings: [] });
    expect(status.producers.map(({ name }) => name)).toEqual(scope.prefix ? [] : ['p2']);
    const metrics = await scrape(apiOf(a, secret));
    expect(metrics).toMatchObject({ dropmesh_trash_bytes: 3, dropmesh_files_unfinished: 0 });
    expect(Object.keys(metrics).filter((name) => /http|stored_bytes|p1|backlog/.test(name))).toEqual([]);
    expect((await client.audit()).rows).toMatchObject([{ action: 'delete', id: gone.id, key: 'lab' }]);
    expect(await client.restore(gone.id)).toMatchObject({ restoredFrom: gone.id });
    expect(await client.verify(mine.id)).toMatchObject({ intact: true });
  });
});

test("it hears of damage to its own file on another node, and not of its neighbour's", async () => {
  const [mine, theirs] = [await put(a, 'mine/f'), await put(a, 'theirs/f')];
  for (const { id } of [mine, theirs]) await flipStoredBit(b.db, id);
  for (const { id } of [mine, theirs]) await clientOf(a).verify(id);
  const { findings } = await clientOf(a, await secretOf(a, 'lab', ['read'], { prefix: 'mine/' })).status();
  expect(findings.filter(({ kind }) => kind === 'damaged')).toMatchObject([
    { node: 'b', message: '1 file damaged on node b', details: [`${mine.id} p1 mine/f`] },
  ]);
});

test('a prefix is text, and a name outside it fails alone', async () => {
  const secret = await secretOf(a, 'lab', everything, { prefix: 'a.*[/' });
  const { files } = await send(
    a,
    ['a.*[/f', 'abc[/f'].map((filename) => new Sample({ filename }).whole()),
    secret,
  );
  expect(files).toMatchObject([
    { receipt: {} },
    { error: { code: 'forbidden', message: expect.stringContaining('prefix') } },
  ]);
  expect((await clientOf(a).audit({ action: 'denied' })).rows).toMatchObject([
    { key: 'lab', detail: expect.stringContaining('prefix') },
  ]);
  await put(a, 'abc[/f');
  expect(await apiOf(b, secret).files({ scope: 'mesh' })).toMatchObject([{ filename: 'a.*[/f' }]);
  expect(await refusal(apiOf(a, secret).request('/files?within={}'))).toEqual([403, 'forbidden']);
});

test("a key with a prefix replaces no other watcher's report", async () => {
  const secret = await secretOf(a, 'lab', ['send'], { prefix: 'mine/' });
  const report = (secret, report, from) =>
    apiOf(a, secret).post('/rpc/uploads/report', toMsgpack({ producer: 'p1', report, from }));
  await report(token, { ...cleanReport, stuck: 1 });
  const from = { host: 'h', path: '/drop', startId: crypto.randomUUID(), revision: 0, uptimeMs: 0, stopped: false };
  for (const origin of [undefined, from]) {
    expect((await report(secret, cleanReport, origin)).status).toBe(200);
    expect(await a.db.collection('reports').distinct('report.stuck')).toEqual([0, 1]);
  }
  expect(await a.db.collection('reports').countDocuments()).toBe(2);
});

test('a key starts no task that is wider than itself, and its tasks end with it', async () => {
  await secure([a], { tasks: { folders: { out: workFolder() } } });
  const scope = { producers: ['p1'], prefix: 'mine/' };
  const [lab, blind] = [await secretOf(a, 'lab', ['admin', 'read'], scope), await secretOf(a, 'blind', ['admin'])];
  const within = { producer: 'p1', prefix: 'mine/run' };
  for (const [secret, type, params, cause] of [
    [lab, 'export', {}, 'limited to the files of p1'],
    [lab, 'export', { producer: 'p1', prefix: 'mine' }, 'limited'],
    [lab, 'scrub', { prefix: 'mine/' }, 'limited'],
    [lab, 'move-blobs', {}, 'a move-blobs task is not'],
    [blind, 'export', within, 'lacks the right read'],
  ])
    await expect(clientOf(a, secret).startTask({ type, params })).rejects.toThrow(cause);
  const task = await clientOf(a, lab).startTask({ type: 'export', params: within, every: '1h' });
  await clientOf(a).startTask({ type: 'scrub' });
  expect((await clientOf(a, lab).tasks()).tasks).toMatchObject([{ id: task.id }]);
  await clientOf(b).revokeKey('lab');
  await apiOf(a).taskTick();
  expect(await clientOf(a).task(task.id)).toMatchObject({
    state: 'cancelled',
    everyMs: null,
    error: expect.stringContaining('revoked'),
  });
});

test("a plug-in's service takes a key with a scope only if it says that it keeps to one", async () => {
  const declare = (name, scoped) => defineService({ name, right: 'read', scoped, methods: { see: {} } });
  const [careless, careful, calls] = [declare('careless'), declare('careful', true), []];
  const handlers = { see: (_, { right, prefix, producers }) => calls.push({ right, prefix, producers }) };
  const extend = ({ services }) =>
    [careless, careful].map((service) => services.set(service.name, { service, handlers }));
  await secure([a], { extend });
  const client = clientOf(a, await secretOf(a, 'lab', ['read'], { prefix: 'mine/' }));
  await expect(client.service(careless).see()).rejects.toMatchObject({ code: 'forbidden' });
  await client.service(careful).see();
  expect(calls).toEqual([{ right: 'read', prefix: 'mine/' }]);
});
