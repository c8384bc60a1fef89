import { randomBytes } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { AggregationCursor } from 'mongodb';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { limits } from '../../shared/base/limits.ts';
import { pagesOf } from '../../shared/base/paging.ts';
import { run } from '../cli/support.ts';
import { useNodes } from '../support/in-process.ts';
import { scrape } from '../support/metrics.ts';
import { envelope, Sample } from '../support/sample.ts';
import { apiOf, clientOf, put, recordedLog, secretOf, secure, tick, token } from './support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
const env = { DROPMESH_TOKEN: token };
beforeEach(() => secure(nodes));

const rowsOf = async (query, node = a) => (await clientOf(node).audit(query)).rows;

test('tells who fetched, deleted and restored a file, on whichever node', async () => {
  const secret = await secretOf(a, 'lab', ['read', 'delete']);
  const [{ id }, other] = [await put(a, 'd/f'), await put(a, 'e', 'p2')];
  await tick(a);
  await apiOf(b, secret).content(id);
  await rowsOf();
  await clientOf(c, secret).delete(id);
  const back = await clientOf(a).restore(id);
  await text(await clientOf(c).content(other.id, { size: 1 }));
  const task = await clientOf(b).startTask({ type: 'scrub' });

  const { code, out } = await run(c, ['audit', '--prefix', 'd/', '--json'], { env });
  const common = {
    at: expect.stringMatching(/^\d{4}.*Z$/),
    address: '127.0.0.1',
    id,
    producer: 'p1',
    filename: 'd/f',
    count: 1,
  };
  expect([
    code,
    ...out
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ]).toEqual([
    0,
    { ...common, node: 'b', key: 'lab', action: 'get', detail: null },
    { ...common, node: 'c', key: 'lab', action: 'delete', detail: null },
    { ...common, node: 'a', key: '(full)', action: 'restore', detail: `as ${back.id}` },
  ]);
  expect(await rowsOf({ producer: 'p2' })).toMatchObject([{ action: 'get', id: other.id, node: 'c' }]);
  expect(await rowsOf({ key: 'lab', action: 'get' })).toHaveLength(1);
  expect(await rowsOf({ action: 'task' })).toMatchObject([{ detail: `started ${task.id} (scrub) {}` }]);
  expect(await rowsOf({ since: Date.now() + 60_000 })).toEqual([]);
});

test('who deleted a file outlives the node that took the deletion', async () => {
  const { id } = await put(a, 'f');
  c.down = true;
  await clientOf(a, await secretOf(a, 'lab', ['delete'])).delete(id);
  [a.down, c.down] = [true, false];
  await tick(b);
  b.down = true;
  expect(await clientOf(c).file(id)).toMatchObject({ deletedBy: 'lab' });
  const { out, err } = await run(c, ['audit', '--action', 'delete'], { env });
  expect(out).toMatch(new RegExp(`^\\S+ +a +lab +127.0.0.1 +delete +${id} p1 f\n$`));
  expect(err).toContain('no answer from a, b');
});

test('a download is one row however many ranges it takes, and a look at the headers is none', async () => {
  const [ranged, whole] = [await put(a, 'ranged', 'p1', randomBytes(1000)), await put(a, 'whole')];
  const get = async ({ id }, init) => (await apiOf(a).request(`/files/${id}/content`, init)).arrayBuffer();
  const range = (i) => get(ranged, { headers: { range: `bytes=${i * 100}-${i * 100 + 99}` } });
  await Promise.all([3, 0, 1].map(range));
  await rowsOf();
  await range(2);
  await get(whole, { method: 'HEAD' });
  await get(whole, { headers: { 'if-none-match': '*' } });
  expect(await rowsOf()).toMatchObject([{ id: ranged.id }]);
  await get(whole);
  await get(whole);
  await get(whole, { headers: { range: 'bytes=2-' } });
  expect(await rowsOf({ prefix: 'whole' })).toHaveLength(2);
});

test('rows that are written later keep their order, however slowly MongoDB answers then', async () => {
  const { id } = await put(a, 'f');
  await clientOf(a).share({ file: id });
  await apiOf(a).content(id);
  const { toArray } = AggregationCursor.prototype;
  const slow = vi.spyOn(AggregationCursor.prototype, 'toArray').mockImplementation(async function () {
    return sleep(500, await toArray.call(this));
  });
  await a.context.audit.flush().finally(() => slow.mockRestore());
  await clientOf(a).delete(id);
  expect((await rowsOf()).map(({ action }) => action)).toEqual(['share', 'get', 'delete']);
});

test("a refusal reaches the audit and the node's log with its cause", async () => {
  const { lines, log } = recordedLog();
  await secure([a], { log });
  const { body, checksum } = envelope(new Sample({ bare: true }).json(1));
  expect(await (await apiOf(a, '').post(`/api/consumer/fragment/${checksum}`, body)).text()).toBe('KO');
  const detail = 'POST /api/consumer/fragment/:md5: a token is required';
  expect(lines).toMatchObject([{ level: 40, msg: `refused ${detail}`, address: '127.0.0.1' }]);
  await rowsOf();

  const { id } = await put(a, 'f');
  const lab = apiOf(a, await secretOf(a, 'lab', ['read'], { producers: ['p2'] }));
  await lab.delete(id);
  await rowsOf();
  await lab.request(`/files/${id}/content`);
  expect(await rowsOf({ action: 'denied' })).toMatchObject([
    { key: null, detail },
    { key: 'lab', detail: 'DELETE /files/:id: this key lacks the right delete' },
    { key: 'lab', id, detail: expect.stringContaining('outside') },
  ]);
});

test('a flood of refusals is counted in a bounded number of rows and log lines', async () => {
  const { lines, log } = recordedLog();
  await secure([a], { log, access: { trustProxy: true } });
  const refuse = (i, from) =>
    apiOf(a, `wrong-${i}`).request(`/files/${i}`, { headers: { 'x-forwarded-for': `spoofed, ${from}` } });
  for (let i = 0; i < 300; i++) await refuse(i, '192.0.2.1');
  expect(await rowsOf()).toMatchObject([{ count: 300, address: '192.0.2.1' }]);
  for (let i = 0; i < 300; i++) await refuse(i, `2001:db8::${i}`);
  const rows = await rowsOf({ limit: 1000 });
  expect([rows.length, rows.reduce((sum, { count }) => sum + count, 0)]).toEqual([limits.refusalKinds + 1, 600]);
  expect(lines.length).toBeLessThanOrEqual(2 * rows.length);
  expect(await scrape(apiOf(a))).toMatchObject({ dropmesh_refusals_total: 600 });

  await apiOf(b, 'wrong').request('/files', { headers: { 'x-forwarded-for': '192.0.2.9' } });
  expect((await rowsOf({ limit: 1000 })).at(-1)).toMatchObject({ node: 'b', address: '127.0.0.1' });
});

test('names stay text on a terminal', async () => {
  const filename = 'a\x1b[2J\nb\u202e';
  await apiOf(a).content((await put(a, filename, '$p\r')).id);
  const [plain, json] = await Promise.all([run(a, ['audit'], { env }), run(a, ['audit', '--json'], { env })]);
  expect(plain.out).toMatch(/^[ -~]+ \$p\\u000d a\\u001b\[2J\\u000ab\\u202e\n$/);
  expect([json.out, JSON.parse(json.out).filename]).toEqual([expect.stringMatching(/^[ -~]+\n$/), filename]);
});

test('pages give each row once and in order, also behind a long run that does not match', async () => {
  const now = Date.now();
  const row = (node, i, key) => ({
    _id: `${node}${i}`,
    at: new Date(now - 100_000 + Math.floor(i / 3)),
    node,
    key,
    action: 'get',
    detail: `${node}${i}`,
  });
  const long = Array.from({ length: limits.auditScan + 10 }, (_, i) =>
    row('a', i, i % 10_001 === 0 ? 'rare' : 'other'),
  );
  await a.db.collection('audit').insertMany(long);
  await b.db.collection('audit').insertMany([1, 2, 60_000].map((i) => row('b', i, 'rare')));
  for (const limit of [2, 100]) {
    const found = [];
    for await (const { rows } of pagesOf((cursor) => clientOf(c).audit({ key: 'rare', limit, cursor })))
      found.push(...rows);
    expect(found.map(({ detail }) => detail).join()).toBe('a0,b1,b2,a10001,a20002,a30003,a40004,a50005,b60000');
  }
});

test('a cursor tells a key nothing of the row outside its scope at which the search has paused', async () => {
  const secret = await secretOf(a, 'lab', ['admin'], { producers: ['p2'] });
  const { id } = await put(a, 'f');
  await apiOf(a, await secretOf(a, 'reader', ['read'])).content(id);
  await rowsOf();
  await clientOf(a).delete(id);
  const { auditScan } = limits;
  limits.auditScan = 1;
  onTestFinished(() => {
    limits.auditScan = auditScan;
  });
  const cursors = [];
  for await (const { next } of pagesOf((cursor) => clientOf(a, secret).audit({ cursor })))
    if (next) cursors.push(Buffer.from(next, 'base64url').toString());
  expect(cursors.length).toBeGreaterThanOrEqual(4);
  expect(cursors.join()).not.toMatch(new RegExp(`${id}|reader|127\\.0`));
});

test('ticks remove the rows that are older than --audit-retain', async () => {
  const aged = (days) => ({ _id: `${days}`, at: new Date(Date.now() - days * 86_400_000), node: 'a', action: 'get' });
  await a.db.collection('audit').insertMany([aged(401), aged(399), aged(1)]);
  await tick(a);
  expect(await rowsOf()).toHaveLength(2);
  await secure([a], { auditRetainMs: 2 * 86_400_000 });
  await tick(a);
  expect(await rowsOf()).toHaveLength(1);
});
