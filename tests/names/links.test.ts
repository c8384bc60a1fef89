import { beforeEach, expect, test } from 'vitest';
import { hashOfSecret } from '../../shared/access/keyring.ts';
import { signLink } from '../../shared/access/link.ts';
import { apiOf, clientOf, secretOf, secure, token } from '../access/support.ts';
import { run, runJson } from '../cli/support.ts';
import { makeRun } from '../runs/support.ts';
import { refusal, useNodes } from '../support/in-process.ts';
import { scrape } from '../support/metrics.ts';
import { Sample } from '../support/sample.ts';
import { until } from '../support/wait.ts';
import { getRaw, linksIn, store } from './support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
beforeEach(() => secure(nodes));
const textAt = async (url, init?) => (await fetch(url, init)).text();
const env = { DROPMESH_TOKEN: token };

test('a link opens its version on any node, with ranges and no token, and shows in the audit', async () => {
  const file = await store(a, 'd/a b (1)#.txt', 'first');
  const secret = await secretOf(a, 'lab', ['read'], { prefix: 'd/' });
  const { json } = await runJson(a, ['share', file.filename], { env: { DROPMESH_TOKEN: secret } });
  expect(json.url).toMatch(/\/a%20b%20%281%29%23\.txt$/);
  expect(Math.round((Date.parse(json.expiresAt) - Date.now()) / 3_600_000)).toBe(7 * 24);
  await store(a, file.filename, 'second');
  expect(await textAt(json.url.replace(a.url, c.url), { headers: { range: 'bytes=1-' } })).toBe('irst');
  const { rows } = await clientOf(b).audit({ key: 'lab' });
  const [label] = /^link \w{8}/.exec(rows[0].detail);
  expect(rows).toMatchObject([
    { action: 'share', id: file.id, detail: `${label} until ${json.expiresAt}` },
    { action: 'get', id: file.id, node: 'c', detail: label },
  ]);
  expect(await scrape(apiOf(a))).toMatchObject({ dropmesh_shared_links_total: 1 });
});

test('it opens nothing else, and no change to it is taken', async () => {
  const [file] = [await store(a, 'f'), await store(a, 'g')];
  const { url } = await clientOf(a).share({ file: file.id });
  const [, signed] = /\/links\/(.*)\//.exec(url);
  for (const name of ['g', 'f.bai', 'f/'])
    expect(await refusal(fetch(`${a.url}/links/${signed}/${name}`))).toEqual([404, 'not_found']);
  expect((await getRaw(a.url, `/links/${signed}/x/../f`)).status).toBe(400);
  expect((await fetch(`${a.url}/files`, { headers: { authorization: `Bearer ${signed}` } })).status).toBe(401);
  const answers = new Set();
  const changed = [...signed].map((one, i) => signed.slice(0, i) + (one === 'a' ? 'b' : 'a') + signed.slice(i + 1));
  for (const other of [...changed, signed.slice(0, -1), 'x', '']) {
    const response = await fetch(`${a.url}/links/${other}/f`);
    answers.add(`${response.status} ${await response.text()}`);
  }
  expect([...answers]).toEqual([expect.stringMatching(/^403 .*not valid/)]);
});

test('it ends with its time, its key or its token, whether or not the file is there', async () => {
  const file = await store(a, 'f');
  const share = async (secret, expires?) => (await clientOf(a, secret).share({ file: file.id, expires })).url;
  const brief = await clientOf(a).addKey({ name: 'brief', can: ['read'], expires: '1h' });
  expect((await clientOf(a, brief.secret).share({ file: file.id })).expiresAt).toBe(brief.expiresAt);
  const [expiring, ofKey, ofToken] = [await share(token, '500ms'), await share(brief.secret), await share(token)];
  await until('it has expired', async () => (await fetch(expiring, { method: 'HEAD' })).status === 403);
  await clientOf(b).revokeKey('brief');
  await secretOf(a, 'brief', ['read']);
  await secure(nodes, { access: { token: 'next', oldToken: token } });
  expect(await textAt(ofToken)).toBe('f');
  const refusals = () => Promise.all([expiring, ofKey].map((url) => textAt(url)));
  const before = await refusals();
  expect(before).toEqual([expect.stringContaining('expired'), expect.stringContaining('revoked')]);
  await clientOf(a).delete(file.id);
  expect(await refusals()).toEqual(before);
  await secure(nodes, { access: { token: 'next' } });
  expect(await refusal(fetch(ofToken))).toEqual([403, 'forbidden']);
});

test('a key shares only what it reads, even with a signature of its own making', async () => {
  const [file, { id }] = [await store(a, 'theirs'), await makeRun(a, 'r', { DONE: '' }, { token })];
  const secret = await secretOf(a, 'lab', ['read'], { prefix: 'mine/' });
  for (const [kind, subject] of [
    ['file', file.id],
    ['run', id],
  ]) {
    await expect(clientOf(a, secret).share({ [kind]: subject })).rejects.toMatchObject({ code: 'not_found' });
    const caller = { key: { _id: hashOfSecret(secret), name: 'lab' } };
    const forged = signLink(a.context.access, caller, { kind, id: subject, expiresAt: Date.now() + 60_000 });
    expect(await refusal(fetch(`${a.url}/links/${forged}/`))).toEqual([404, 'not_found']);
  }
});

test('a link to a run is a folder with exactly that version, which fails while it is not whole', async () => {
  const { id, stored } = await makeRun(a, 'r', { 'deep/x y': 'one', DONE: '' }, { token, folders: ['empty'] });
  const url = (await run(a, ['share', '--run', 'r'], { env })).out.trim().replace(a.url, c.url);
  await makeRun(a, 'r', { 'deep/x y': 'two', later: 'no', DONE: '' }, { token });
  expect(linksIn(await textAt(url.slice(0, -1)))).toEqual(['deep/', 'empty/', 'DONE', 'SHA256SUMS']);
  expect([linksIn(await textAt(`${url}deep`)), await textAt(`${url}deep/x%20y`)]).toEqual([['x y'], 'one']);
  expect(await textAt(`${url}SHA256SUMS`)).toBe(await clientOf(a).runChecksums(id));
  expect(await refusal(fetch(`${url}later`))).toEqual([404, 'not_found']);

  await clientOf(a).delete(stored['deep/x y'].id);
  expect(await Promise.all([url, `${url}deep/x%20y`].map((one) => refusal(fetch(one))))).toEqual([
    [409, 'incomplete'],
    [410, 'deleted'],
  ]);
  await expect(clientOf(a).share({ run: id })).rejects.toMatchObject({ code: 'incomplete' });
  await clientOf(a).restore(stored['deep/x y'].id);
  expect([(await fetch(url)).status, await textAt(`${url}deep/x%20y`)]).toEqual([200, 'one']);
});

test('a link from a node without tokens ends when that gets one', async () => {
  await a.configure();
  await a.store(new Sample({ filename: '..' }));
  const [{ id }] = await a.files();
  const { url } = await clientOf(a).share({ file: id });
  expect([url.endsWith(id), (await fetch(url)).status]).toEqual([true, 200]);
  await secure([a]);
  expect((await fetch(url)).status).toBe(403);
});

test.each([
  [[], 2, 'give one'],
  [['f', 'g'], 2, 'give one'],
  [['f', '--expires', 'soon'], 2, 'must be a duration'],
  [['f', '--expires', '2020-01-01'], 2, 'in the past'],
  [['none'], 3, 'no file'],
  [['--run', 'none'], 3, 'no run'],
])('share %j is refused', async (args, code, message) => {
  await store(a, 'f');
  expect(await run(a, ['share', ...args], { env })).toMatchObject({
    code,
    out: '',
    err: expect.stringContaining(message),
  });
});
