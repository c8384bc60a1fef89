import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import zlib from 'node:zlib';
import { Admin, Consumer } from '@platformatic/kafka';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from 'vitest';
import { allFinished } from '../../../shared/base/arrays.ts';
import { MiB } from '../../../shared/base/limits.ts';
import { check } from '../../../shared/base/values.ts';
import { ExternalUrl } from '../../../shared/http/client/external-url.ts';
import { SearchIndex } from '../../../shared/search/search-index.ts';
import { switchTo } from '../../../tasks/reindex/switch.ts';
import { clientOf as clientWith, secretOf, token } from '../../access/support.ts';
import { run } from '../../cli/support.ts';
import { clientOf } from '../../functions/services/support.ts';
import { makeRun } from '../../runs/support.ts';
import { webhookSecret } from '../../shared/events/support.ts';
import { docx, pdf } from '../../support/documents.ts';
import { sourcesIn } from '../../support/files.ts';
import { until } from '../../support/wait.ts';
import { finish, numbers, runTask, taskShows } from '../../tasks/support.ts';
import { useBrowser } from '../../web/browser.ts';
import { buildRelease, releases } from '../compatibility/release.ts';
import { Kafka } from './servers/kafka.ts';
import { OpenSearch } from './servers/opensearch.ts';
import { Site } from './site.ts';

let [kafka, search] = [];
const openPage = useBrowser();

beforeAll(() =>
  allFinished([
    Kafka.start().then((server) => (kafka = server)),
    OpenSearch.start().then((server) => (search = server)),
  ]),
);
afterAll(() => Promise.all([kafka?.remove(), search?.remove()]));

async function startSite(brokers?, options?) {
  const site = await Site.start(inject('mongoUri'), search, brokers, options);
  onTestFinished(() => site.mesh.close());
  return site;
}

/** What the index itself has. A node would hide a deleted file that it still had. */
function isBuried({ alias }, id) {
  return until(
    'the index has the deletion',
    async () => !(await search.call('GET', `/${alias}/_doc/${id}`))._source.file,
  );
}

function eventOf(value, type, index = null) {
  return JSON.stringify({ service: 'dropmesh', value, meta: { message_type: type, id: 'x', index } });
}

function postSigned({ indexer }, body, at = new Date(), secret = webhookSecret) {
  const signature = new Webhook(secret).sign('x', at, body);
  const headers = {
    'webhook-id': 'x',
    'webhook-timestamp': String(Math.floor(at / 1000)),
    'webhook-signature': signature,
  };
  return fetch(`${indexer.url}/events`, { method: 'POST', body, headers }).then(({ status }) => status);
}

test.each(['Kafka', 'the webhook'])(
  'through %s, a file is found by a word in it, and gone after its deletion',
  async (way) => {
    const site = await startSite(way === 'Kafka' ? kafka.address : undefined);
    site.drop('notes/day_one.txt', 'We saw a <b>Wombat</b>\x02 near the café.');
    site.drop('other.txt', 'nothing');
    const [file] = await site.finds('wombat', ['notes/day_one.txt']);
    expect(file.snippets).toEqual([{ text: 'We saw a <b>Wombat</b> near the café.', marks: [[12, 18]] }]);
    expect((await run(site.node, ['search', 'cafe'])).out).toBe(
      `${file.id}  p1  notes/day_one.txt\n    We saw a <b>Wombat</b> near the [café].\n`,
    );
    expect(await site.finds('nothing', ['other.txt'])).toMatchObject([
      { snippets: [{ text: 'nothing', marks: [[0, 7]] }] },
    ]);
    await site.mesh.nodes[1].delete(file.id);
    await isBuried(site, file.id);
    await site.finds('wombat', []);
    const { id } = await site.node.json(`/files/${file.id}/restore`, { method: 'POST' });
    expect(await site.finds('wombat', ['notes/day_one.txt'])).toMatchObject([{ id, restoredFrom: file.id }]);
  },
);

test("a key's search has only the files in its scope, on full pages", async () => {
  const site = await startSite(undefined, { env: { DROPMESH_TOKEN: token } });
  const names = ['lab/1', 'lab/2', ...Array.from({ length: 10 }, (_, i) => `other/${i}`)];
  for (const name of names) site.drop(name, 'wombat');
  await site.finds('wombat', names);
  const find = async (name, scope) => {
    const { files, next } = await clientWith(site.node, await secretOf(site.node, name, ['read'], scope)).search({
      q: 'wombat',
      limit: 2,
    });
    return [files.map(({ filename }) => filename).sort(), next];
  };
  expect(await find('own', { producers: ['p1'], prefix: 'lab/' })).toEqual([['lab/1', 'lab/2'], null]);
  expect(await find('none', { producers: ['p2'] })).toEqual([[], null]);
});

test('names, the start of long texts and no binary bytes are searched, and a query is only words', async () => {
  const site = await startSite(undefined, { env: { DROPMESH_TEXT_LIMIT: '1MiB' } });
  site.drop('scan_2026.bin', Buffer.from('hidden \0'));
  site.drop('long.log', `early ${'filler '.repeat(MiB / 7 - 10)}late ${'filler '.repeat(100)} beyond`);
  site.drop('empty', '');
  site.drop('prose', 'net total due');
  await site.finds('p1', ['scan_2026.bin', 'long.log', 'empty', 'prose']);
  const expected = {
    ...{
      scan: ['scan_2026.bin'],
      'scan_2026.bin': ['scan_2026.bin'],
      hidden: [],
      'early late': ['long.log'],
      beyond: [],
    },
    ...{
      '"net total"': ['prose'],
      '"total net"': [],
      'tot*': ['prose'],
      'prose due': ['prose'],
      'net & due -': ['prose'],
      'scan_20*': ['scan_2026.bin'],
      'net | early': [],
      '-net': ['prose'],
    },
    ...{ '"}]} (\\': [], 'text:/.*/': [] },
  };
  for (const [q, names] of Object.entries(expected))
    expect(
      (await site.search(q)).map(({ filename }) => filename),
      q,
    ).toEqual(names);
  expect((await site.node.json('/search?q=net&producer=p2')).files).toEqual([]);
  expect((await site.search('p1')).filter(({ textCut }) => textCut)).toMatchObject([{ filename: 'long.log' }]);
  expect((await run(site.node, ['search', 'early'])).out).toContain('(Only the start of its text is searched.)');
});

test('whole values, words after an elision and the text of documents are found, and a bad document by its name', async () => {
  const site = await startSite();
  const files = {
    'a.csv': '2026-01-31,770123,19.99\n',
    'b.csv': '2026-02-01;31;99;19;880123;7,5\n',
    'c.tsv': '1\t660123\t2',
    'd.json': '{"ids":[1,550123,2],"note":"one\\ncaf\\u00e9"}',
    'e.xml': '<a n="1,440123">Zo&#235;</a>',
    'f.log': 'at=10:00:01,330123 user:ada|ok',
    'g.txt': "L'architecture d’intérieur, re\u0301sume\u0301",
    'h.txt': `${'filler '.repeat(MiB / 2)}beyond`,
    'i.pdf': pdf(['invoice', 'wombat']),
    'j.docx': await docx('quokka'),
    'locked.pdf': pdf(['secret'], { encrypted: true }),
  };
  for (const [name, bytes] of Object.entries(files)) site.drop(name, bytes);
  await site.finds('p1', Object.keys(files));
  const expected = {
    a: ['770123', '19.99', '2026-01-31'],
    b: ['880123', '7,5'],
    c: ['660123'],
    d: ['550123', 'café'],
    e: ['440123', 'zoe'],
    f: ['330123', 'ada', '10:00:01'],
    g: ['architecture', "l'architecture", 'interieur', "d'intérieur", 'resume', 'résumé'],
    h: ['beyond'],
    i: ['wombat'],
    j: ['quokka'],
    '': ['endobj', 'secret'],
  };
  for (const [letter, queries] of Object.entries(expected))
    for (const q of queries) expect((await site.search(q)).map(({ filename }) => filename[0]).join(), q).toBe(letter);
  expect(await site.search('locked')).toMatchObject([{ textMissing: 'it needs a password' }]);
  const page = await openPage(`${site.node.url}/#files?q=locked`);
  await page.getByText('Its text is not searched: it needs a password.').waitFor();
  expect(await (await fetch(`${site.indexer.url}/metrics`)).text()).toContain('files_total{text="missing"} 1');
});

test("the last release's index goes on working, and status advises a reindex until one is done", async () => {
  const site = await startSite();
  const findings = async () => (await site.node.status()).findings.filter(({ kind }) => kind === 'index-outdated');
  expect(await findings()).toEqual([]);
  await site.indexer.stop();
  await search.call('DELETE', `/${Object.keys(await search.call('GET', `/_alias/${site.alias}`))}`);
  const old = await site.addIndexer(new URL(site.indexer.url).port, buildRelease(releases.at(-1)));
  site.drop('old.csv', `word 31,770123 ${'filler '.repeat(MiB / 4)}`);
  await site.finds('word', ['old.csv']);
  await old.stop();
  site.indexer.start();
  site.drop('new.docx', await docx('word'));
  const found = await site.finds('word', ['old.csv', 'new.docx']);
  expect(found.filter(({ textCut }) => textCut)).toMatchObject([{ filename: 'old.csv' }]);
  // Status leaves the advice out when the index is slow to answer.
  const advice = await until('a reindex is advised', () => findings().then((all) => all.length > 0 && all));
  expect([await site.search('770123'), advice]).toMatchObject([[], [{ level: 'note' }]]);
  expect(await runTask(site.node, 'reindex', { index: `${site.prefix}-new` })).toMatchObject({
    state: 'done',
    failed: 0,
  });
  await site.finds('770123', ['old.csv']);
  expect(await findings()).toEqual([]);
});

test.each(['/_refresh', '/_reindex', '/_tasks/', '/_aliases', '/_block/write'])(
  'the switch to a new index ends well if the old one goes just before the first %s',
  async (moment) => {
    const index = new SearchIndex(check(ExternalUrl, search.url), `gone${randomBytes(4).toString('hex')}`);
    await index.ensureLive();
    const [old, name] = [await index.live(), `${index.alias}-new`];
    await index.create(name, 'task');
    const request = index.engine.request.bind(index.engine);
    let deleted = false;
    index.engine.request = async (method, path, ...rest) => {
      if (!deleted && path.includes(moment)) deleted = (await search.call('DELETE', `/${old}`)).acknowledged;
      return request(method, path, ...rest);
    };
    const finishing = { search: index, name, run: { signal: new AbortController().signal } };
    for (let state = {}; state; ) state = await switchTo(finishing, state);
    expect([deleted, await index.live()]).toEqual([true, name]);
  },
);

test("a group of Kafka's newer protocol is listed, and zstd is read or else named", async () => {
  const site = await startSite(kafka.address);
  const topic = `${site.prefix}.file.index`;
  site.drop('f', 'word');
  const [file] = await site.finds('word', ['f']);
  const options = { clientId: 'test', bootstrapBrokers: [kafka.address], groupProtocol: 'consumer' };
  const consumer = new Consumer({ ...options, groupId: `${site.prefix}.newer` });
  onTestFinished(() => consumer.close(true));
  for await (const message of await consumer.consume({ topics: [topic], mode: 'earliest', autocommit: false })) {
    await message.commit();
    break;
  }
  await until('it is listed', async () =>
    (await clientOf(site.node).events()).channels[0].consumers.some(({ name }) => name.endsWith('.newer')),
  );
  await kafka.kcat(['-P', '-z', 'zstd', '-t', topic], `${eventOf(file, 'unindex')}${' '.repeat(1000)}`);
  if (zlib.zstdDecompressSync) await isBuried(site, file.id);
  else await site.indexer.says(/compressed with zstd, which Node.js \S+ cannot read/);
});

test('the console shows snippets, as text', async () => {
  const site = await startSite();
  site.drop('page.html', '<script>alert(1)</script> a wombat');
  await site.finds('wombat', ['page.html']);
  const page = await openPage(`${site.node.url}/#files`);
  await page.getByRole('searchbox').fill('wombat ');
  expect(await page.locator('.snippet mark').textContent()).toBe('wombat');
  expect(await page.locator('.snippet').textContent()).toBe('<script>alert(1)</script> a wombat');
  const accented = ['cre\u0300me.txt', 'cr\u00e8me.csv'];
  for (const name of accented) site.drop(name, 'x');
  for (const typed of ['cre\u0300me', 'cr\u00e8me']) await site.finds(typed, accented);
  await page.getByRole('searchbox').fill('cre\u0300me');
  await page.getByRole('link', { name: 'cr\u00e8me.csv', exact: true }).waitFor();
});

test('the indexer takes only fresh signed messages, and a late index never brings back a deleted file', async () => {
  const site = await startSite();
  site.drop('f', 'word');
  const [file] = await site.finds('word', ['f']);
  const unindex = eventOf(file, 'unindex');
  expect(await postSigned(site, unindex, new Date(), randomBytes(32).toString('base64'))).toBe(403);
  expect(await postSigned(site, unindex, new Date(Date.now() - 600_000))).toBe(403);
  expect((await search.call('GET', `/${site.alias}/_doc/${file.id}`))._source.text).toBe('word');
  // The nodes still serve the file, so it is the index alone that keeps it out.
  for (const body of [unindex, eventOf(file, 'index'), eventOf(file, 'reindex', 'unknown')])
    expect(await postSigned(site, body)).toBe(204);
  await search.call('POST', `/${site.alias}/_refresh`);
  expect(await site.search('word')).toEqual([]);
});

test("a run's event has a topic of its own", async () => {
  const site = await startSite(kafka.address, { env: { DROPMESH_EVENTS: 'file,run' } });
  const { id } = await makeRun(site.node, 'r', { x: 'word', DONE: '' });
  const read = () => kafka.kcat(['-C', '-e', '-q', '-t', `${site.prefix}.run.complete`]);
  const [first] = (await until('the topic has a message', read)).split('\n');
  expect(JSON.parse(first)).toMatchObject({ value: { id, state: 'complete' }, meta: { message_type: 'run' } });
  await site.finds('word', ['r/x']);
});

test('over TLS and SASL: kcat reads the messages, two indexers share them, and a useless one is set aside', async () => {
  const flags = ['--kafka-tls', '--kafka-sasl', 'scram-sha-512', '--kafka-username', 'mesh'];
  const site = await startSite(kafka.guarded, {
    flags,
    env: { DROPMESH_KAFKA_PASSWORD: 'secret', NODE_EXTRA_CA_CERTS: kafka.ca },
  });
  const indexers = [site.indexer, await site.addIndexer()];
  const topic = `${site.prefix}.file.index`;
  const names = numbers(60).map((i) => `f${i}`);
  site.drop('first', 'word');
  const [first] = await site.finds('word', ['first']);
  const useless = ['not json', '{"service": "dropmesh"}', eventOf({ ...first, id: '0'.repeat(32) }, 'index')];
  for (const partition of numbers(6))
    await kafka.kcat(['-P', '-t', topic, '-p', String(partition)], useless.join('\n'));
  for (const name of names) site.drop(name, 'word');
  await site.finds('word', ['first', ...names]);

  const records = (await kafka.kcat(['-C', '-e', '-q', '-J', '-t', topic]))
    .trim()
    .split('\n')
    .map(JSON.parse)
    .filter(({ key }) => key);
  expect(records.map(({ key }) => key).sort()).toEqual((await site.node.files()).map(({ id }) => id).sort());
  expect(JSON.parse(records.find(({ key }) => key === first.id).payload)).toEqual({
    service: 'dropmesh',
    value: await site.node.json(`/files/${first.id}`),
    meta: { message_type: 'index', id: `${first.id}_index`, index: null },
  });
  for (const { url } of indexers)
    expect(await (await fetch(`${url}/metrics`)).text()).toMatch(/messages_total\{outcome="applied"\} [1-9]/);
  const { channels, setAside } = await until('all is committed', async () => {
    const status = await clientOf(site.node).events();
    return status.channels[0].consumers[0].consumed === 79 && status.setAside.count === 3 && status;
  });
  expect(channels[0]).toMatchObject({
    name: topic,
    produced: 79,
    waiting: 0,
    consumers: [{ name: `${site.prefix}.indexer`, lag: 0 }],
  });
  expect(setAside.latest.map(({ reason }) => reason).sort()).toEqual(
    [/no file has this id/, /not valid JSON/, /value is missing/].map((reason) => expect.stringMatching(reason)),
  );
});

test('nothing is lost to an outage of the broker, the indexer or the index, and a replay restores both', {
  timeout: 600_000,
}, async () => {
  // With this many files, quicker ticks would take a whole core.
  const site = await startSite(kafka.address, { every: '2s' });
  const names = [];
  const indexerAgain = { kill: () => site.indexer.kill(), start: () => ({ ready: () => site.indexer.start() }) };
  const channel = async () => (await site.node.json('/events')).channels[0];
  const signs = [async () => (await channel()).waiting > 0, async () => (await channel()).consumers[0].lag > 0];
  for (const [round, victim] of [kafka, indexerAgain, search].entries()) {
    const drop = (count) => {
      for (const _ of numbers(count))
        site.drop(names[names.push(`${round}/${names.length}`) - 1], `common text ${names.length}`);
    };
    drop(400);
    await until('some are indexed', async () => (await site.indexed()) > round * 1000);
    await victim.kill();
    drop(600);
    await until('all are stored', () => sourcesIn(site.folder).length === 0);
    await until('the outage shows', signs[round] ?? (() => /indexing waits/.test(site.indexer.output)));
    await victim.start().ready();
    await site.finds('common', names);
  }
  const [deleted] = await site.search(`"text ${names.length}"`);
  await site.node.delete(deleted.id);
  await isBuried(site, deleted.id);
  const before = await site.finds('common', names.slice(0, -1));

  const admin = new Admin({ clientId: 'test', bootstrapBrokers: [kafka.address] });
  await admin
    .deleteTopics({ topics: ['index', 'reindex', 'unindex'].map((type) => `${site.prefix}.file.${type}`) })
    .finally(() => admin.close());
  await search.call('DELETE', `/${Object.keys(await search.call('GET', `/_alias/${site.alias}`))}`);
  expect(await runTask(site.node, 'reindex')).toMatchObject({ state: 'done', outcomes: { reindex: 2999, unindex: 1 } });
  const after = await site.finds('common', names.slice(0, -1));
  const byId = (files) => Object.fromEntries(files.map((file) => [file.id, file]));
  expect(byId(after)).toEqual(byId(before));
  await isBuried(site, deleted.id);
});

test('an indexer whose offsets lie outside their topic reads it from its start', async () => {
  const site = await startSite(kafka.address);
  await site.indexer.stop();
  site.drop('f', 'word');
  const consumer = new Consumer({
    clientId: 'test',
    bootstrapBrokers: [kafka.address],
    groupId: `${site.prefix}.indexer`,
  });
  const offsets = numbers(6).map((partition) => ({
    topic: `${site.prefix}.file.index`,
    partition,
    offset: 999n,
    leaderEpoch: -1,
  }));
  await consumer.joinGroup({});
  await consumer.commit({ offsets }).finally(() => consumer.close());
  await site.indexer.start().says(/no longer has some messages/);
  await site.finds('word', ['f']);
});

test('a reindex builds a new index while the old one answers, and loses no file that arrives meanwhile', async () => {
  const site = await startSite(kafka.address);
  const names = numbers(100).map((i) => `before ${i}`);
  for (const name of names) site.drop(name, 'word');
  const [doomed] = await site.finds('word', names);
  const [old] = Object.keys(await search.call('GET', `/_alias/${site.alias}`));
  const index = `${site.prefix}-second`;
  const client = clientOf(site.node);
  expect((await runTask(site.node, 'reindex', { index: old })).error).toMatch(/is taken/);

  await site.indexer.stop();
  const task = await client.startTask({ type: 'reindex', params: { index } });
  await taskShows(site.node, task, { succeeded: 100, total: 101, active: 1 });
  expect(await site.search('word')).toHaveLength(100);
  await site.node.delete(doomed.id);
  site.indexer.start();
  // A steady trickle, so that some fall into each step of the switch.
  while (!(await client.task(task.id)).endedAt) {
    site.drop(names[names.push(`during ${names.length}`) - 1], 'word');
    expect((await site.search('before')).length).toBe(99);
    await sleep(20);
  }
  expect(await finish(site.node, task)).toMatchObject({ state: 'done', failed: 0, outcomes: { switched: 1 } });
  expect(Object.keys(await search.call('GET', `/_alias/${site.prefix}*`))).toEqual([index]);
  await search.call('DELETE', `/${old}`);
  await site.finds(
    'word',
    names.filter((name) => name !== doomed.filename),
  );
  await isBuried(site, doomed.id);
});
