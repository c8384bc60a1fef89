import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, inject, onTestFinished, test, vi } from 'vitest';
import { allFinished } from '../../../shared/base/arrays.ts';
import { Documents } from '../../../tasks/reconcile/documents.ts';
import { Rows } from '../../../tasks/reconcile/rows.ts';
import { workFolder } from '../../cli/support.ts';
import { clientOf } from '../../functions/services/support.ts';
import { useNodes } from '../../support/in-process.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { reservePort } from '../../support/ports.ts';
import { until } from '../../support/wait.ts';
import { finish, runTask } from '../../tasks/support.ts';
import { cases, createShop, pairOf, plantRecords } from './records.ts';
import { Cassandra } from './servers/cassandra.ts';
import { OpenSearch } from './servers/opensearch.ts';

const [a] = useNodes('a');
let [database, search, cql] = [];

beforeAll(async () => {
  const starts = [
    Cassandra.start().then((server) => (database = server)),
    OpenSearch.start().then((server) => (search = server)),
  ];
  await allFinished(starts);
  cql = database.client();
  await createShop(cql);
});
afterAll(() => Promise.all([cql?.shutdown(), database?.remove(), search?.remove()]));
beforeEach(() => a.configure({ tasks: { reconcile: { shop: pairOf(database, search) } } }));

const reconcile = (table, params = {}) => runTask(a, 'reconcile', { tables: [table], ...params });
const rowsOf = async (query) => (await cql.execute(query, [], { fetchSize: 100_000 })).rows;
const each = (count) => Object.fromEntries(Object.keys(cases).map((name) => [name, count]));
const plain = (name) => cql.execute(`CREATE TABLE shop.${name} (id uuid PRIMARY KEY, timestamp timestamp, label text)`);

/** Both sides of a planted table, with a mark of each record's last write. */
async function stateOf(name, ids) {
  const rows = await rowsOf(`SELECT id, timestamp, label, amount, writetime(timestamp) AS written FROM shop.${name}`);
  const docs = (await search.call('POST', `/${name}/_mget`, { ids })).docs.filter(({ found }) => found);
  const textOf = ({ timestamp, label, amount }) => JSON.stringify([timestamp, label, amount]);
  return {
    rows: new Map(rows.map((row) => [String(row.id), textOf(row)])),
    documents: new Map(docs.map(({ _id, _source }) => [_id, textOf(_source)])),
    writes: [...rows.map(({ written }) => written), ...docs.map(({ _seq_no }) => _seq_no)].join(),
  };
}

test('20,000 records of all five cases end equal, and a second run writes nothing', async () => {
  const expected = await plantRecords(cql, search, 'many', 20_000);
  const config = join(workFolder(), 'config.json');
  writeFileSync(config, JSON.stringify({ tasks: { reconcile: { shop: pairOf(database, search) } } }));
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], { flags: ['--config', config] });
  onTestFinished(() => mesh.close());
  const run = () => runTask(mesh.nodes[0], 'reconcile', { tables: ['many'] }, 200_000);
  const task = await run();
  expect([task.state, task.total, task.outcomes, task.errors]).toEqual(['done', 20_000, each(4000), {}]);
  const { rows, documents, writes } = await stateOf('many', [...expected.keys()]);
  expect([...expected].filter(([id, text]) => rows.get(id) !== text || documents.get(id) !== text)).toEqual([]);
  expect((await run()).outcomes).toEqual({ equal: 20_000 });
  expect((await stateOf('many', [...expected.keys()])).writes === writes).toBe(true);
});

test('a dry run counts the same and writes nothing, and own token ranges cover just their rows', async () => {
  const ids = [...(await plantRecords(cql, search, 'dry', 100)).keys()];
  const before = await stateOf('dry', ids);
  expect((await reconcile('dry', { dryRun: true })).outcomes).toEqual(each(20));
  expect(await stateOf('dry', ids)).toEqual(before);
  const task = await clientOf(a).startTask({ type: 'reconcile', ranges: [{ table: 'dry', from: '0' }] });
  expect((await finish(a, task)).succeeded).toBe((await rowsOf('SELECT id FROM shop.dry WHERE token(id) > 0')).length);
});

test('decimal and varint sort and range as numbers, and keep their digits', async () => {
  await cql.execute('CREATE TABLE shop.sums (id uuid PRIMARY KEY, timestamp timestamp, price decimal, count varint)');
  const rows = [
    ['-1.50', '-2'],
    ['9.990', '9'],
    ['10.00', '10'],
    ['1E+30', `1${'0'.repeat(30)}`],
  ];
  for (const values of rows.toReversed())
    await cql.execute(`INSERT INTO shop.sums (id, timestamp, price, count) VALUES (uuid(), 1, ${values})`);
  await reconcile('sums');
  await search.call('POST', '/sums/_refresh');
  const find = async (body) =>
    (await search.call('POST', '/sums/_search', body)).hits.hits.map(({ _source }) => [_source.price, _source.count]);
  for (const field of ['price', 'count']) {
    expect(await find({ sort: [field] })).toEqual(rows);
    expect(await find({ sort: [field], query: { range: { [field]: { gte: 9, lte: 10 } } } })).toEqual(rows.slice(1, 3));
  }
  expect(await find({ query: { term: { 'price.keyword': '9.990' } } })).toEqual([rows[1]]);
});

test("with TLS, Cassandra's certificate is checked against the configured name", async () => {
  await plain('guarded');
  const pairFor = (host) => ({
    ...pairOf(database, search),
    cassandra: { contactPoints: [database.address.replace('127.0.0.1', host)], keyspace: 'shop', tls: true },
  });
  const config = join(workFolder(), 'config.json');
  writeFileSync(
    config,
    JSON.stringify({ tasks: { reconcile: { named: pairFor('localhost'), other: pairFor('127.0.0.1') } } }),
  );
  // The driver asks a name server even for localhost.
  const noDns = `--import=data:text/javascript,${encodeURIComponent("import d from 'node:dns'; d.setServers(['127.0.0.1:1'])")}`;
  const env = { NODE_EXTRA_CA_CERTS: database.ca, NODE_OPTIONS: noDns };
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], { flags: ['--config', config], env });
  onTestFinished(() => mesh.close());
  const [node] = mesh.nodes;
  expect(await runTask(node, 'reconcile', { pair: 'named', tables: ['guarded'] })).toMatchObject({ state: 'done' });
  const task = await clientOf(node).startTask({ type: 'reconcile', params: { pair: 'other', tables: ['guarded'] } });
  const error = await until(
    'it has failed',
    async () => (await node.taskTick()) && (await node.json(`/tasks/${task.id}`)).error,
  );
  expect(error).toMatch(/127.0.0.1 is not in the cert's list/);
});

test('every scalar type survives the way to the index and back', async () => {
  const literals = {
    ascii: ["''", "'a\"b'"],
    text: ["'null'", "'ü 😀 \\ ''\n'", "'2020-01-01'"],
    varchar: ["'x'"],
    boolean: ['true', 'false'],
    tinyint: ['-128', '127'],
    smallint: ['-32768'],
    int: ['-2147483648', '0'],
    bigint: ['9223372036854775807', '-9223372036854775808', '9007199254740993'],
    varint: ['-123456789012345678901234567890123456789'],
    decimal: ['1.10', '12345678901234567890.123456789012345678900', '1E+30', '-1E-400'],
    float: ['0.1', '3.4028235E38', 'NaN', '-0.0', '1.4E-45'],
    double: ['0.1', '1.7976931348623157E308', '-Infinity', '4.9E-324', '-0.0'],
    uuid: [randomUUID()],
    timeuuid: ['now()'],
    timestamp: ['0', '-1', "'9999-12-31T23:59:59.999Z'", '-62200000000000', '9000000000000000'],
    date: ["'1970-01-01'", "'0001-01-01'", "'2024-02-29'", '0', '4294967295'],
    time: ["'00:00:00'", "'23:59:59.999999999'"],
    duration: ['1y2mo3d4h5m6s7ms8us9ns', '-3d', '0s'],
    inet: ["'192.0.2.1'", "'2001:db8::1'"],
    blob: ['0x', '0x00ff10', `0x${'ab'.repeat(50_000)}`],
  };
  const types = Object.keys(literals);
  const columns = types.map((type) => `"A ${type}"`);
  await cql.execute(
    `CREATE TABLE shop."Kinds" (id uuid PRIMARY KEY, timestamp timestamp, ${types.map((type, i) => `${columns[i]} ${type}`)})`,
  );
  for (let i = 0; i < 6; i++) {
    const values = types.map((type) => literals[type][i] ?? 'null');
    await cql.execute(`INSERT INTO shop."Kinds" (id, timestamp, ${columns}) VALUES (uuid(), ${i}, ${values})`);
  }
  const asBytes = types.map((type, i) =>
    `${type === 'blob' ? '' : `${type.replace('varchar', 'text')}AsBlob`}(${columns[i]}) AS b${i}`.replace(
      /^\((.*)\)/,
      '$1',
    ),
  );
  const dump = async () =>
    (await rowsOf(`SELECT id, timestamp, ${asBytes} FROM shop."Kinds"`)).map((row) => ({ ...row }));
  const before = await dump();
  expect(await reconcile('Kinds')).toMatchObject({ failed: 0, outcomes: { 'document created': 6 } });
  const { _source } = await search.call('GET', `/kinds/_doc/${before.find(({ timestamp }) => +timestamp === 0).id}`);
  expect(_source).toMatchObject({
    'A bigint': '9223372036854775807',
    'A decimal': '1.10',
    'A float': 0.1,
    'A boolean': true,
  });
  expect(_source).not.toHaveProperty('id');
  // This leaves a tombstone over each row, too.
  for (const { id } of before) await cql.execute(`DELETE FROM shop."Kinds" WHERE id = ${id}`);
  const { outcomes, errors } = await reconcile('Kinds');
  expect([outcomes, errors]).toEqual([{ 'row created': 6 }, {}]);
  expect(await dump()).toEqual(before);
});

test('a document becomes a row only if it fits, and else its field and the reason are named', async () => {
  await cql.execute(
    'CREATE TABLE shop.fit (id uuid PRIMARY KEY, timestamp timestamp, big bigint, exact decimal, host inet)',
  );
  await search.call('PUT', '/fit', { mappings: { dynamic: false } });
  const misfits = [
    [{ big: 1.5 }, 'field big must be a whole number'],
    [{ big: '9223372036854775808' }, 'field big must be a whole number'],
    [{ exact: [1] }, 'field exact must be a number'],
    [{ host: 'localhost' }, 'field host must be an IP address'],
    [{ colour: 'red' }, 'field colour is no column of fit'],
    [{ timestamp: null }, 'timestamp is missing'],
    [{ timestamp: '2021-02-30' }, 'timestamp must be a date'],
    [{}, '_id must be a uuid', 'abc'],
  ].map(([fields, reason, id = randomUUID()]) => ({ id, fields: { timestamp: 5, ...fields }, reason }));
  for (const { id, fields } of misfits) await search.call('PUT', `/fit/_doc/${id}`, fields);
  const fitting =
    '{"timestamp": "2021-02-03T04:05:06+01:00", "big": 9007199254740993, "exact": 0.10000000000000000000010}';
  await search.call('PUT', `/fit/_doc/${randomUUID()}`, fitting);
  const { errors } = await reconcile('fit');
  expect(errors).toEqual(
    Object.fromEntries(misfits.map(({ id, reason }) => [`fit ${id}`, expect.stringContaining(reason)])),
  );
  expect(
    (await rowsOf('SELECT timestamp, big, exact FROM shop.fit')).map((row) => [
      row.timestamp.toJSON(),
      `${row.big} ${row.exact}`,
    ]),
  ).toEqual([['2021-02-03T03:05:06.000Z', '9007199254740993 0.10000000000000000000010']]);
});

test('a table that breaks the rules is skipped with the reason', async () => {
  const tables = {
    keyed: ['id text PRIMARY KEY, timestamp timestamp', 'its primary key is not a UUID named id'],
    clustered: ['id uuid, timestamp timestamp, PRIMARY KEY (id, timestamp)', 'its primary key is not a UUID named id'],
    timeless: ['id uuid PRIMARY KEY, timestamp bigint', 'it has no column timestamp of the type timestamp'],
    nested: [
      'id uuid PRIMARY KEY, timestamp timestamp, tags set<text>',
      'its column tags is a set<text>, which is no plain scalar',
    ],
  };
  for (const [name, [columns]] of Object.entries(tables)) await cql.execute(`CREATE TABLE shop.${name} (${columns})`);
  const { state, notes } = await runTask(a, 'reconcile', { tables: Object.keys(tables) });
  expect([state, notes]).toEqual([
    'done',
    Object.entries(tables).map(([name, [, why]]) => `${name} is skipped: ${why}`),
  ]);
  await plain('aliased');
  for (const index of ['one', 'two']) await search.call('PUT', `/${index}`, { aliases: { aliased: {} } });
  expect((await reconcile('aliased')).notes).toEqual(['aliased is skipped: aliased is an alias of several indexes']);
  expect(await reconcile('absent')).toMatchObject({ state: 'failed', error: expect.stringContaining('no such table') });
});

test("a retry reads the row afresh, and an update keeps the document's other fields", async () => {
  await plain('mended');
  const id = randomUUID();
  await cql.execute(`INSERT INTO shop.mended (id, label) VALUES (${id}, 'first')`);
  await search.call('PUT', `/mended/_doc/${id}`, { timestamp: '2020-01-01', label: 'old', tags: ['kept'] });
  const task = await reconcile('mended');
  expect(Object.values(task.errors)).toEqual(["the row's timestamp is missing"]);
  await cql.execute(`UPDATE shop.mended SET timestamp = '2021-01-01+0000', label = null WHERE id = ${id}`);
  await clientOf(a).retryTask(task.id);
  expect((await finish(a, task)).outcomes).toEqual({ 'document updated': 1 });
  const { _source } = await search.call('GET', `/mended/_doc/${id}`);
  expect(_source).toEqual({ timestamp: '2021-01-01T00:00:00.000Z', label: null, tags: ['kept'] });
});

/** Has `write` land after the reconcile has read, and just before its own write of this record. */
function slipIn(prototype, method, id, write) {
  const real = prototype[method];
  const spy = vi.spyOn(prototype, method).mockImplementation(async function (...args) {
    if (args[1] === id) await write();
    return real.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
}

test.each([
  ['an older', true],
  ['no', false],
])('a write that lands during the run is kept, where there was %s record', async (_, existed) => {
  const [name, rowId, documentId] = [`race_${existed}`, randomUUID(), randomUUID()];
  await plain(name);
  const setRow = (id, at, label) =>
    cql.execute(`INSERT INTO shop.${name} (id, timestamp, label) VALUES (${id}, ${at}, '${label}')`);
  const setDocument = (id, timestamp, label) => search.call('PUT', `/${name}/_doc/${id}`, { timestamp, label });
  await Promise.all([setDocument(rowId, 2, 'ours'), setRow(documentId, 2, 'ours')]);
  if (existed) await Promise.all([setRow(rowId, 1, 'old'), setDocument(documentId, 1, 'old')]);
  slipIn(Rows.prototype, 'write', rowId, () => setRow(rowId, 3, 'theirs'));
  slipIn(Documents.prototype, 'put', documentId, () => setDocument(documentId, 3, 'theirs'));
  expect(await reconcile(name)).toMatchObject({ failed: 0, outcomes: { overtaken: 1, 'row updated': 1 } });
  expect((await reconcile(name)).outcomes).toEqual({ equal: 1, 'document updated': 1 });
  expect((await rowsOf(`SELECT label FROM shop.${name}`)).map(({ label }) => label)).toEqual(['theirs', 'theirs']);
  const { docs } = await search.call('POST', `/${name}/_mget`, { ids: [rowId, documentId] });
  expect(docs.map(({ _source }) => _source.label)).toEqual(['theirs', 'theirs']);
});

test('a server that is away makes the task wait, and the message holds no password', async () => {
  await plain('waiting');
  const pair = { ...pairOf(database, search), index: { url: `http://user:hunter2@127.0.0.1:${await reservePort()}` } };
  await a.configure({ tasks: { reconcile: { shop: pair } } });
  const { id } = await clientOf(a).startTask({ type: 'reconcile', params: { tables: ['waiting'] } });
  await a.taskTick();
  const task = await a.json(`/tasks/${id}`);
  expect(task).toMatchObject({ state: 'running', error: expect.stringContaining('the index does not answer') });
  expect(JSON.stringify(task)).not.toContain('hunter2');
});
