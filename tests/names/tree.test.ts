import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { limits } from '../../shared/base/limits.ts';
import { pagesOf } from '../../shared/base/paging.ts';
import { listNames } from '../../shared/files/names.ts';
import { encodePath } from '../../shared/http/server/path.ts';
import { apiOf, clientOf, secretOf, secure } from '../access/support.ts';
import { run, runJson, textFile } from '../cli/support.ts';
import { makeRun } from '../runs/support.ts';
import { refusal, tickUntil, useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { Sample } from '../support/sample.ts';
import { getRaw, inByteOrder, linksIn, longBomName, oddNames, store, textAt } from './support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
const read = async (node, path, init?) => (await node.request(`/tree/${encodePath(path)}`, init)).text();
const browser = { headers: { accept: 'text/html' } };

async function level(node, folder?, query = {}) {
  const found = { folders: [], files: [] };
  for await (const page of pagesOf((cursor) => clientOf(node).tree({ producer: 'p1', folder, cursor, ...query }))) {
    found.folders.push(...page.folders);
    found.files.push(...page.files.map(({ name }) => name));
  }
  return found;
}

test('a name is its newest version, with the ranges and the ETag of /content, on a node that has none of it', async () => {
  const newest = await store(a, 'd/f', 'newest', { timestamp: 2, mtime: new Date(1e12) });
  await store(a, 'd/f', 'older', { timestamp: 1 });
  expect(await c.files()).toEqual([]);
  const { headers } = await c.request('/tree/p1/d/f', { method: 'HEAD' });
  const etag = (await a.request(`/files/${newest.id}/content`)).headers.get('etag');
  expect(Object.fromEntries(headers)).toMatchObject({ etag, 'last-modified': new Date(1e12).toUTCString() });
  expect(await read(c, 'p1/d/f', { headers: { range: 'bytes=1-2' } })).toBe('ew');
  expect((await c.request('/tree/p1/d/f', { headers: { 'if-none-match': etag } })).status).toBe(304);
  expect(await c.json('/tree/p1/d/')).toMatchObject({ folders: [], files: [{ name: 'f', id: newest.id }], next: null });
});

test('odd names list and read back exactly, as JSON and as links', async () => {
  const producer = 'lab/pc #1';
  const names = inByteOrder([...oddNames, longBomName]);
  for (const name of names.toReversed())
    for (const filename of [name, `${name}/${name}`]) await store(a, filename, filename, { producer });
  expect(await level(b, '', { producer, limit: 5 })).toEqual({ folders: names, files: names });
  const root = `/tree/${encodeURIComponent(producer)}/`;
  const page = await (await fetch(`${b.url}${root}?limit=5`, { headers: { 'user-agent': 'rclone/v1' } })).text();
  expect(linksIn(page).sort()).toEqual(names.flatMap((name) => [name, `${name}/`]).sort());
  expect(page).not.toContain('<b>');
  expect(linksIn(await read(b, '', browser))).toEqual([`${producer}/`]);
  for (const name of names) {
    expect((await level(b, name, { producer })).files).toEqual([name]);
    for (const path of [name, `${name}/${name}`]) expect(await textAt(b.url + root + encodePath(path))).toBe(path);
  }
});

test('any names, prefix, delimiter and page size give what a plain filter gives', async () => {
  const text = (maxLength) =>
    fc.string({ unit: fc.constantFrom('a', 'b', '/', '\ud7ff', '\uffff', '\u{10ffff}'), maxLength });
  const names = fc.sample(text(4), { numRuns: 150, seed: 1 }).filter(Boolean);
  const files = names.map((filename, i) => new Sample({ filename, timestamp: i + 1, sizes: [1] }));
  for (const [i, node] of nodes.entries()) await node.store(files.filter((_, n) => n % 3 === i));
  const search = fc.record({
    prefix: text(2),
    delimiter: text(2),
    versions: fc.boolean(),
    limit: fc.integer({ min: 3, max: 60 }),
  });
  const property = fc.asyncProperty(search, async (asked) => {
    const { prefix, delimiter, versions } = asked;
    const rows = inByteOrder([...new Set(names)].filter((name) => name.startsWith(prefix))).flatMap((name) => {
      const at = delimiter ? name.indexOf(delimiter, prefix.length) : -1;
      if (at >= 0) return name.slice(0, at) + delimiter;
      const ids = files.filter(({ head }) => head.filename === name).map(({ id }) => id);
      return ids.reverse().slice(0, versions ? undefined : 1);
    });
    const listed = [];
    for (let after: undefined, more = true; more; more = Boolean(after)) {
      const page = await listNames(a.context, await a.database.open(), { producer: 'p1', ...asked, after });
      listed.push(...page.rows.map(({ name, file }) => file?.id ?? name));
      after = page.next;
    }
    expect(listed).toEqual([...new Set(rows)]);
  });
  await fc.assert(property, { numRuns: 60, seed: 1 });
});

test('a level costs what it lists, and not what lies below it or was deleted', async () => {
  const names = ['top', ...['x', 'y'].flatMap((folder) => Array.from({ length: 400 }, (_, i) => `${folder}/${i}`))];
  const gone = Array.from({ length: 100 }, (_, i) => textFile(`gone${i}`));
  await a.store([...names.map((name) => textFile(name)), ...gone]);
  await a.db.collection('files').updateMany({ filename: /^gone/ }, { $set: { state: 'deleted' } });
  await a.db.setProfilingLevel('all');
  expect(await level(a)).toEqual({ folders: ['x', 'y'], files: ['top'] });
  expect((await a.json('/tree/')).folders).toEqual(['p1']);
  await a.db.setProfilingLevel('off');
  const queries = await a.db
    .collection('system.profile')
    .find({ ns: /\.files$/ })
    .toArray();
  expect(queries.reduce((keys, { keysExamined = 0 }) => keys + keysExamined, 0)).toBeLessThan(40);
});

test("unfinished files and runs' lists are not in it, and a damaged file is", async () => {
  const { stored } = await makeRun(a, 'r', { x: 'one', DONE: '' });
  await a.ingest([new Sample({ filename: 'r/half', sizes: [1, 1] }).part(1)]);
  await flipStoredBit(a.db, stored.x.id);
  await clientOf(a).verify(stored.x.id);
  expect(await level(a, 'r')).toEqual({ folders: [], files: ['DONE', 'x'] });
  for (const path of ['r/half', 'r/.dropmesh/run-list', 'r/.dropmesh/', 'r'])
    expect(await refusal(a.request(`/tree/p1/${path}`))).toEqual([404, 'not_found']);
  expect((await a.request('/tree/p1/r', browser)).headers.get('location')).toBe('./r/');
});

test('a node that has not heard of a deletion gives the version before it, and a restore takes its place again', async () => {
  for (const node of nodes) await node.configure({ trashMs: 60_000 });
  const [, newest, only] = [
    await store(a, 'f', 'old', { timestamp: 1, copies: 3 }),
    await store(a, 'f', 'new', { timestamp: 2, copies: 3 }),
    await store(a, 'g/only', 'g', { copies: 3 }),
  ];
  c.down = true;
  for (const { id } of [newest, only]) await clientOf(a).delete(id);
  c.down = false;
  expect([await read(c, 'p1/f'), await level(c)]).toEqual(['old', { folders: [], files: ['f'] }]);
  await store(b, 'f', 'newer', { timestamp: 3 });
  await clientOf(a).restore(newest.id);
  expect(await read(c, 'p1/f')).toBe('newer');
});

test('without its peers, a node that was up to date serves, and a new one says 503', async () => {
  await store(a, 'f');
  await tickUntil(nodes, async () => expect([(await c.status()).behind, (await c.files()).length]).toEqual([null, 1]));
  a.down = b.down = true;
  expect([await read(c, 'p1/f'), await level(c)]).toEqual(['f', { folders: [], files: ['f'] }]);
  await c.empty();
  for (const path of ['', 'p1/', 'p1/f']) expect(await refusal(c.request(`/tree/${path}`))).toEqual([503, 'behind']);
  a.down = b.down = false;
  expect(await read(c, 'p1/f')).toBe('f');
});

test('a long row of reads asks the peers for many names at once, and still serves no deleted version', async () => {
  const { namesPauseMs, namesAheadMs } = limits;
  Object.assign(limits, { namesPauseMs: 60_000, namesAheadMs: 60_000 });
  onTestFinished(() => void Object.assign(limits, { namesPauseMs, namesAheadMs }));
  const files = Array.from({ length: 200 }, (_, i) => textFile(`f${100 + i}`, 'new', { timestamp: 2 }));
  await a.store([...files, textFile('f299', 'old', { timestamp: 1 })]);
  for (const { head } of files.slice(0, -1)) expect(await read(a, `p1/${head.filename}`)).toBe('new');
  expect(b.calls.filter((path) => path === '/rpc/mesh/names').length).toBeLessThan(limits.namesInARow + 10);
  await clientOf(a).delete(files.at(-1).id);
  expect(await read(a, 'p1/f299')).toBe('old');
});

test('a node that has yet to join says 503', async () => {
  await c.empty();
  await c.configure({ peers: [], joining: true });
  for (const path of ['/tree/', '/tree/p1/f', '/files?scope=mesh'])
    expect(await refusal(c.request(path))).toEqual([503, 'behind']);
});

test('a page of links that cannot be finished breaks off', async () => {
  await a.store(['x', 'y', 'z'].map((name) => textFile(name)));
  let calls = 0;
  a.gate = b.gate = () => {
    if (++calls > 2) a.down = b.down = true;
  };
  await expect(fetch(`${c.url}/tree/p1/?limit=1`, browser).then((response) => response.text())).rejects.toThrow();
});

test('a key sees the way to its prefix, and outside it nothing tells a file from none', async () => {
  await secure(nodes);
  for (const name of ['lab/mine/f', 'lab/theirs/f', 'other']) await store(a, name);
  await store(a, 'x', 'x', { producer: 'p2' });
  const secret = await secretOf(a, 'k', ['read'], { prefix: 'lab/mi' });
  const api = apiOf(c, secret);
  const folders = await Promise.all(
    ['', 'p1/', 'p1/lab/'].map(async (path) => (await api.json(`/tree/${path}`)).folders),
  );
  expect([folders, await read(api, 'p1/lab/mine/f')]).toEqual([[['p1'], ['lab'], ['mine']], 'lab/mine/f']);
  for (const [there, none] of [
    ['p1/other', 'p1/none'],
    ['p1/lab/theirs/', 'p1/lab/none/'],
    ['p2/', 'p9/'],
    ['p1/lab/theirs', 'p1/lab/none'],
  ]) {
    expect(await read(api, there, browser)).toBe(await read(api, none, browser));
    expect((await api.request(`/tree/${there}`)).status).toBe(404);
  }
});

test.each([
  'p1/d/../f',
  'p1/d/%2e%2E/f',
  'p1/d/..%2Ff',
  'p1/d/../none',
  'p1/./f',
  'p1/100%',
  'p1/%ff',
  'p1/?cursor=x',
  'p1/?limit=1001',
])('/tree/%s is refused', async (path) => {
  await store(a, 'f');
  expect((await getRaw(a.url, `/tree/${path}`)).status).toBe(400);
});

test('a stored page is a download that can run nothing', async () => {
  await store(a, 'x.svg', '<svg onload="alert(1)"/>');
  expect(Object.fromEntries((await a.request('/tree/p1/x.svg', browser)).headers)).toMatchObject({
    'content-type': 'application/octet-stream',
    'content-disposition': expect.stringMatching(/^attachment/),
    'content-security-policy': expect.stringContaining('sandbox'),
    'x-content-type-options': 'nosniff',
  });
});

test("a name's versions come in pages, in one order for the mesh", async () => {
  const ids = [];
  for (const [node, timestamp] of [
    [b, 2e12],
    [a, 3e12],
    [b, 1e12],
  ])
    ids.push((await store(node, 'x', 'text', { timestamp, copies: 1 })).id);
  await store(a, 'x2');
  const first = await clientOf(a).versions({ producer: 'p1', filename: 'x', limit: 2 });
  const rest = await clientOf(b).versions({ producer: 'p1', filename: 'x', limit: 2, cursor: first.next });
  expect([...first.files, ...rest.files, { id: rest.next }].map(({ id }) => id)).toEqual([
    ids[1],
    ids[0],
    ids[2],
    null,
  ]);
});

test('ls --tree shows one level', async () => {
  for (const name of ['d/f', 'd/e/g', 'd/esc\x1b']) await store(a, name, 'abc', { timestamp: 1e12 });
  expect((await run(b, ['ls', '--tree'])).out).toMatch(/ p1\/\n$/);
  const { out } = await run(b, ['ls', '--tree', 'p1/d']);
  expect(out.trimEnd().split('\n')).toEqual(
    [/ e\/$/, /^3 B {2}2001-09-09T01:46:40Z {2}esc\\/, / f$/].map((line) => expect.stringMatching(line)),
  );
  expect((await runJson(b, ['ls', '--tree', 'd/', '--producer', 'p1', '--limit', '2'])).json).toMatchObject({
    folders: ['e'],
    files: [{ name: 'esc\x1b' }],
  });
  const codes = await Promise.all(
    [['p1/none'], ['p1/..'], ['--state', 'deleted']].map(
      async (args) => (await run(b, ['ls', '--tree', ...args])).code,
    ),
  );
  expect(codes).toEqual([3, 2, 2]);
});
