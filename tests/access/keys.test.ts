import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { limits } from '../../shared/base/limits.ts';
import { run, runJson } from '../cli/support.ts';
import { useNodes } from '../support/in-process.ts';
import { scrape } from '../support/metrics.ts';
import { apiOf, clientOf, recordedLog, secretOf, secure, tick, token } from './support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
const env = { DROPMESH_TOKEN: token };
beforeEach(() => secure(nodes));

const statusAt = async (node, secret) => (await apiOf(node, secret).request('/files')).status;
const statuses = (secret) => Promise.all(nodes.map((node) => statusAt(node, secret)));

test('a key works on every node at once, is shown once, and ends everywhere', async () => {
  const { lines, log } = recordedLog();
  await secure(nodes, { log });
  const added = await run(a, ['key', 'add', 'lab', '--can', 'read, send', '--producer', 'p1,p 2', '--expires', '90d'], {
    env,
  });
  expect(added).toMatchObject({ code: 0, out: expect.stringMatching(/^dmk_[\da-f]{64}\n$/) });
  const secret = added.out.trim();
  expect(await statuses(secret)).toEqual([200, 200, 200]);
  const [key] = (await runJson(b, ['key', 'ls'], { env })).json;
  expect(key).toMatchObject({
    name: 'lab',
    can: ['read', 'send'],
    producers: ['p1', 'p 2'],
    state: 'active',
    createdBy: '(full)',
  });
  expect(Date.parse(key.expiresAt) - Date.parse(key.createdAt)).toBe(90 * 86_400_000);
  expect(await scrape(apiOf(c))).toMatchObject({ 'dropmesh_keys{state="active"}': 1 });
  expect(await run(c, ['key', 'revoke', 'lab'], { env })).toEqual({ code: 0, out: 'Key lab is revoked.\n', err: '' });
  expect(await statuses(secret)).toEqual([401, 401, 401]);
  await expect(clientOf(a, secret).list()).rejects.toThrow('the key lab is revoked');

  const { rows } = await clientOf(a).audit({ action: 'key' });
  expect(rows).toMatchObject([
    { node: 'a', detail: expect.stringContaining('added lab') },
    { node: 'c', detail: 'revoked lab' },
  ]);
  const stored = [];
  for (const { db } of nodes)
    for (const collection of await db.collections()) stored.push(await collection.find().toArray());
  expect(JSON.stringify([stored, lines, key])).not.toContain(secret.slice(4, 24));
});

test('a node that was down gets keys with a tick', async () => {
  c.down = true;
  const { err } = await run(a, ['key', 'add', 'lab', '--can', 'read'], { env });
  expect(err).toContain('no answer from c');
  c.down = false;
  await tick(b);
  expect(await c.db.collection('accessKeys').distinct('name')).toEqual(['lab']);
});

test('a node that comes back asks for revocations before it honours a key, and before any tick', async () => {
  // Peers that a stall keeps from answering in this time are taken for dead, and the key is honoured.
  const { briefMs } = limits;
  limits.briefMs = 60_000;
  onTestFinished(() => {
    limits.briefMs = briefMs;
  });
  const secret = await secretOf(a, 'lab', ['read']);
  const restore = await c.backUp();
  expect(await clientOf(a).revokeKey('lab')).toMatchObject({ state: 'revoked' });
  await restore();
  await secure([c]);
  expect(await statusAt(c, secret)).toBe(401);
});

test('a revocation ends both keys that were given one name apart, and the name can then be used again', async () => {
  for (const node of nodes) node.down = node !== a;
  const first = await secretOf(a, 'lab', ['read']);
  await clientOf(a).revokeKey('lab');
  for (const node of nodes) node.down = node !== b;
  const second = await secretOf(b, 'lab', ['read']);
  for (const node of nodes) node.down = false;
  await tick(a);
  const third = await secretOf(c, 'lab', ['read']);
  expect([await statuses(first), await statuses(second), await statuses(third)].map(String)).toEqual([
    '401,401,401',
    '401,401,401',
    '200,200,200',
  ]);
});

test('more keys than fit a page reach a new store', async () => {
  await secretOf(a, 'first', ['read']);
  const [first] = await a.db.collection('accessKeys').find().toArray();
  const many = Array.from({ length: 1200 }, (_, i) => ({ ...first, _id: String(i).padStart(64, '0'), name: `k${i}` }));
  await a.db.collection('accessKeys').insertMany(many);
  await tick(b);
  expect(await b.db.collection('accessKeys').countDocuments()).toBe(1201);
});

test('a key expires by the clock of the store', async () => {
  const secret = await secretOf(a, 'lab', ['read'], { expires: new Date(Date.now() + 60_000) });
  expect(await statusAt(a, secret)).toBe(200);
  await a.db.collection('accessKeys').updateMany({}, { $inc: { expiresAt: -60_001 } });
  await expect(clientOf(a, secret).list()).rejects.toThrow('the key lab is expired');
});

test('a key makes no wider one, and those that it made end with it', async () => {
  const bounds = { producers: ['p1', 'p2'], prefix: 'lab/', expires: '30d' };
  const head = clientOf(b, await secretOf(a, 'head', ['admin', 'read'], bounds));
  const narrow = { name: 'student', can: ['read'], producers: ['p2'], prefix: 'lab/x/', expires: '1d' };
  for (const [wider, cause] of [
    [{ can: ['read', 'delete'] }, 'lacks the right delete'],
    [{ producers: undefined }, 'limited to the files of p1, p2'],
    [{ producers: ['p2', 'p3'] }, 'limited'],
    [{ prefix: 'lab' }, 'limited'],
    [{ expires: undefined }, 'expires at'],
    [{ expires: '31d' }, 'expires at'],
  ])
    await expect(head.addKey({ ...narrow, ...wider })).rejects.toMatchObject({
      code: 'forbidden',
      message: expect.stringContaining(cause),
    });
  const { secret } = await head.addKey(narrow);
  expect(await statuses(secret)).toEqual([200, 200, 200]);
  expect(await clientOf(c).revokeKey('head')).toMatchObject({ descendants: ['student'] });
  expect(await statuses(secret)).toEqual([401, 401, 401]);
});

test('bad input gets an error that names the cause, and makes no key', async () => {
  await secretOf(b, 'taken', ['read']);
  const cases = [
    [['k', '--can', 'read,write'], 2, 'must be among read, send, delete, admin'],
    [['k'], 2, 'needs --can'],
    [['k', '--can', 'read', '--producer', ''], 2, 'must name a producer'],
    [['k', '--can', 'read', '--producer', ' , '], 2, 'must name a producer'],
    [['k', '--can', 'read', '--prefix', ''], 2, '--prefix "" must not be empty'],
    [['k', '--can', 'read', '--expires', '2020-01-01'], 2, 'expires is in the past'],
    [['k', '--can', 'read', '--expires', 'soon'], 2, 'expires must be a duration such as 90d, or a date'],
    [['(full)', '--can', 'read'], 2, 'name must be a letter'],
    [['taken', '--can', 'read'], 1, 'a key named taken exists already'],
  ];
  const results = await Promise.all(cases.map(([args]) => run(a, ['key', 'add', ...args], { env })));
  expect(results).toEqual(cases.map(([, code, cause]) => ({ code, out: '', err: expect.stringContaining(cause) })));
  for (const [rest, cause] of [
    [{ producers: [] }, 'producers must name a producer'],
    [{ producer: 'p1' }, 'producer is not an option'],
    [{ can: [] }, 'can must name a right'],
    [{ prefix: 'x'.repeat(3000) }, '2000 bytes'],
  ])
    await expect(secretOf(a, 'k', ['read'], rest)).rejects.toThrow(cause);
  expect((await run(a, ['key', 'revoke', 'nobody'], { env })).code).toBe(3);
  expect((await clientOf(a).keys()).keys).toMatchObject([{ name: 'taken' }]);

  await a.configure();
  await expect(secretOf(a, 'k', ['read'])).rejects.toThrow('this node has no token');
});
