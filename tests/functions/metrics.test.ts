import { expect, onTestFinished, test } from 'vitest';
import { limits } from '../../shared/base/limits.ts';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { Api } from '../support/api.ts';
import { tickUntil, useNodes } from '../support/in-process.ts';
import { scrape } from '../support/metrics.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { reservePort } from '../support/ports.ts';
import { cleanReport, Sample } from '../support/sample.ts';

const [a, b] = useNodes('a', 'b');
const requests = 'dropmesh_http_request_duration_seconds_count';
const peerCalls = 'dropmesh_peer_call_duration_seconds_count';
const about = (value) => expect.toSatisfy((found) => found >= value && found < value + 30);
const only = (metrics, name) => Object.fromEntries(Object.entries(metrics).filter(([key]) => key.startsWith(name)));

test('requests are timed by route pattern and status, and their bytes are counted, for this node alone', async () => {
  const api = new Api(a.url);
  const files = Sample.many(2, { sizes: [100_000] });
  for (const file of files) {
    await api.post('/ingest', file.json(1));
    await api.content(file.id);
    await api.request(`/no/such/${file.id}`);
  }
  await (await api.request(`/files/${files[0].id}/content`, { headers: { range: 'bytes=0-9' } })).arrayBuffer();
  await api.request('/files?limit=x');
  const metrics = await scrape(a);
  expect(only(metrics, requests)).toEqual({
    [`${requests}{method="POST",route="/ingest",status="200"}`]: 2,
    [`${requests}{method="GET",route="/files/:id/content",status="200"}`]: 2,
    [`${requests}{method="GET",route="/files/:id/content",status="206"}`]: 1,
    [`${requests}{method="GET",route="/files",status="400"}`]: 1,
    [`${requests}{method="ALL",route="/*",status="404"}`]: 2,
  });
  const bytes = (metrics, direction) => metrics[`dropmesh_http_bytes_total{direction="${direction}"}`];
  expect(Math.floor(bytes(metrics, 'received') / 10_000)).toBe(40);
  expect(Math.floor(bytes(metrics, 'sent') / 10_000)).toBe(20);
  expect(bytes(await scrape(a), 'sent')).toBe(bytes(metrics, 'sent'));
  expect(only(await scrape(b), requests)).toEqual({});
});

test('a peer that is down shows with its backlog and the age of that, until a tick has caught up', async () => {
  const [old, fresh] = Sample.many(2, { sizes: [100, 100] });
  await a.store([old, fresh]);
  const creationDate = new Date(Date.now() - 3_600_000);
  await a.db.collection('fragments').updateOne({ _id: new RegExp(`^${old.id}:0+2`) }, { $set: { creationDate } });
  await a.db.collection('files').updateOne({ _id: old.id }, { $set: { at: new Date(Date.now() - 600_000) } });
  expect(Object.keys(await scrape(a)).join()).not.toMatch(/peer_up|last_tick/);

  b.down = true;
  await a.tick();
  expect(await scrape(a)).toMatchObject({
    dropmesh_store_up: 1,
    dropmesh_last_tick_age_seconds: about(0),
    dropmesh_files_short_of_copies: 2,
    dropmesh_files_short_age_seconds: about(600),
    'dropmesh_peer_up{peer="b"}': 0,
    'dropmesh_backlog_fragments{peer="b"}': 4,
    'dropmesh_backlog_age_seconds{peer="b"}': about(3600),
    [`${peerCalls}{peer="b",call="greet",outcome="unreachable"}`]: 1,
  });

  b.down = false;
  await tickUntil([a], async () => expect((await a.status()).backlog).toBe(0));
  expect(await scrape(a)).toMatchObject({
    dropmesh_files_short_of_copies: 0,
    dropmesh_files_short_age_seconds: 0,
    'dropmesh_peer_up{peer="b"}': 1,
    'dropmesh_backlog_fragments{peer="b"}': 0,
    'dropmesh_backlog_age_seconds{peer="b"}': 0,
    'dropmesh_peer_sent_bytes_total{peer="b"}': 400,
    [`${peerCalls}{peer="b",call="send",outcome="ok"}`]: 1,
  });
});

test('damage shows until it is repaired, and repairs by a read and by a tick both count', async () => {
  const files = Sample.many(2);
  await a.store(files, 2);
  for (const { id } of files) await flipStoredBit(a.db, id);
  await a.content(files[0].id);
  await expect(a.contentAlone(files[1].id)).rejects.toThrow(/503.*damaged/);
  await a.ingest([new Sample({ sizes: [9, 9] }).part(1)]);
  const counts = { dropmesh_files_damaged: 1, dropmesh_files_unfinished: 2, dropmesh_repaired_fragments_total: 1 };
  expect(await scrape(a)).toMatchObject(counts);
  await tickUntil([a], async () => expect((await a.status()).damaged).toEqual([]));
  expect(await scrape(a)).toMatchObject({ dropmesh_files_damaged: 0, dropmesh_repaired_fragments_total: 2 });
});

test('a conflict and a full store show', async () => {
  const file = new Sample();
  await a.store(file);
  await b.store(file.rival(1));
  expect(await scrape(a)).toMatchObject({ dropmesh_files_conflicting: 0, dropmesh_store_full: 0 });
  await a.tick();
  await a.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER });
  expect(await scrape(a)).toMatchObject({ dropmesh_files_conflicting: 1, dropmesh_store_full: 1 });
});

test("a watcher's files show while its report is recent, and its silence after that", async () => {
  const report = { ...cleanReport, stuck: 3, error: 'the folder is gone' };
  await a.post('/rpc/uploads/report', toMsgpack({ producer: 'lab "1"\n', report }));
  const label = String.raw`producer="lab \"1\"\n"`;
  expect(await scrape(a)).toMatchObject({
    [`dropmesh_producer_files{${label},state="stuck"}`]: 3,
    [`dropmesh_producer_error{${label}}`]: 1,
  });
  await a.db.collection('reports').updateMany({}, { $set: { at: new Date(Date.now() - 600_000) } });
  expect(only(await scrape(a), 'dropmesh_producer')).toEqual({
    [`dropmesh_producer_report_age_seconds{${label}}`]: about(600),
  });
});

test('a scrape reads no more than its limits, however much is stored or waiting', async () => {
  const saved = { ...limits };
  onTestFinished(() => void Object.assign(limits, saved));
  Object.assign(limits, { counted: 20, scrapeKeys: 20, scrapeDocuments: 5 });
  await a.store(Sample.many(100));
  await a.ingest(Sample.many(100, { sizes: [9, 9] }).map((file) => file.part(1)));
  await a.db.command({ profile: 2 });
  const metrics = await scrape(a);
  await a.db.command({ profile: 0 });
  expect(metrics).toMatchObject({ 'dropmesh_backlog_fragments{peer="b"}': 20, dropmesh_files_unfinished: 20 });
  const queries = await a.db
    .collection('system.profile')
    .find({ ns: /files|fragments|blobs|stats/ })
    .toArray();
  expect(queries.length).toBeGreaterThan(0);
  for (const { command, planSummary, keysExamined, docsExamined } of queries) {
    const bounded = !planSummary.includes('COLLSCAN') && keysExamined <= 21 && docsExamined <= 5;
    expect(bounded, JSON.stringify({ command, planSummary, keysExamined, docsExamined })).toBe(true);
  }
});

test('/status stops counting what a peer that is down has left, and says where', async () => {
  const saved = { ...limits };
  onTestFinished(() => void Object.assign(limits, saved));
  limits.counted = 20;
  await a.store(Sample.many(30));
  const status = await a.status();
  expect(status).toMatchObject({ countLimit: 20, backlog: 20, filesShortOfCopies: 20 });
  expect(status.peers.map(({ backlog }) => backlog)).toContain(20);
  expect(status.findings.map(({ message }) => message)).toContainEqual(expect.stringContaining('20 or more files'));
});

test('without MongoDB a scrape says so, and still has the counters', async () => {
  await a.configure({ uri: `mongodb://127.0.0.1:${await reservePort()}` });
  await a.request('/nowhere');
  const metrics = await scrape(a);
  expect(metrics).toMatchObject({ dropmesh_store_up: 0, [`${requests}{method="ALL",route="/*",status="404"}`]: 1 });
  expect(metrics).not.toHaveProperty('dropmesh_free_bytes');
});
