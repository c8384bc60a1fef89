import request from 'supertest';
import { beforeEach, describe, expect, test } from 'vitest';
import { encodeBatch } from '../../shared/protocol/batch.ts';
import { locksService } from '../../shared/protocol/locks-service.ts';
import { meshService } from '../../shared/protocol/mesh-service.ts';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { refusal, useNodes } from '../support/in-process.ts';
import { envelope, cleanReport as report, Sample } from '../support/sample.ts';

const [a] = useNodes('a');
const file = new Sample({ producer: 'p1', bare: true });
const { body: hex, checksum } = envelope(file.json(1));
const { id } = file;
const meshInputs = {
  describe: { id },
  compare: { after: '', through: null, digest: file.sha256 },
  exchange: { node: 'b', storeId: 'b', ids: [], entries: [] },
  offers: { node: 'b', ids: [] },
  checksums: { id, after: 0 },
  emitted: { type: 'index', ids: [] },
  pull: { wants: [] },
  verify: { wants: [] },
  states: { ids: [] },
};

const greeting = { node: 'a', service: 'mesh', method: 'greet', input: toMsgpack(null) };

const lockPath = '/locks/:node/:key{.+}';
const grant = { node: 'a', key: 'k', owner: 'me', fence: 1, leaseMs: 60_000 };

/** The right that each route needs, and its status if it then refuses for another reason. DELETE is last, so that the others find the file. */
const routes = [
  ['send', 'POST', '/ingest', file.json(1)],
  ['send', 'POST', '/ingest', Buffer.concat(encodeBatch([file.whole()]))],
  ['send', 'POST', '/files', 'whole'],
  ['send', 'POST', '/api/consumer/fragment/:md5', hex],
  ['send', 'POST', '/rpc/uploads/withdraw', toMsgpack(file.head)],
  ['send', 'POST', '/rpc/uploads/report', toMsgpack({ producer: 'p1', report })],
  ['send', 'POST', '/rpc/uploads/forget', toMsgpack({ producer: 'p1' })],
  ['send', 'POST', '/rpc/uploads/check', toMsgpack({ producer: 'p1', files: [], copies: 1 })],
  ...['/files', '/files/:id', '/files/:id/content', '/files/:id/fragments', '/changes', '/stats', '/status'].map(
    (path) => ['read', 'GET', path],
  ),
  ...['/', '/progress', '/metrics', '/openapi.json', '/search', '/events', '/usage'].map((path) => [
    'read',
    'GET',
    path,
  ]),
  ['read', 'HEAD', '/files/:id/content'],
  ['read', 'POST', '/rpc/mesh-files/read', toMsgpack({ ids: [id] })],
  ['full', 'POST', '/sync-receive', file.json(1)],
  ['full', 'POST', '/api/consumer/fragment/sync/:from/:md5', hex],
  ['full', 'POST', '/sync-tick'],
  ...Object.keys(meshService.methods).map((name) => [
    'full',
    'POST',
    `/rpc/mesh/${name}`,
    toMsgpack(meshInputs[name] ?? null),
  ]),
  ['full', 'POST', '/task-tick'],
  ['full', 'POST', '/rpc/mesh-calls/forward', toMsgpack(greeting)],
  ['full', 'POST', '/rpc/mesh-calls/enqueue', toMsgpack(greeting)],
  ['full', 'POST', '/rpc/mesh-calls/retry', toMsgpack({})],
  ['full', 'POST', '/rpc/mesh-calls/discard', toMsgpack({})],
  ['full', 'POST', lockPath, '{"owner": "me"}'],
  ['full', 'PUT', lockPath, '{"owner": "me", "fence": 1}'],
  ['read', 'GET', lockPath],
  ...Object.keys(locksService.methods).map((name) => ['full', 'POST', `/rpc/mesh-locks/${name}`, toMsgpack(grant)]),
  ['full', 'DELETE', lockPath],
  ['full', 'POST', '/rpc/mesh-members/backlog'],
  ['full', 'POST', '/rpc/mesh-members/join', toMsgpack({ name: 'a', urls: ['http://127.0.0.1:1'], storeId: 'x' }), 409],
  ['full', 'POST', '/rpc/mesh-members/retire', toMsgpack({ name: 'x' }), 404],
  ['full', 'POST', '/tasks', '{"type": "scrub"}'],
  ['read', 'GET', '/tasks'],
  ['read', 'GET', '/tasks/:id', undefined, 404],
  ['read', 'GET', '/tasks/:id/failures', undefined, 404],
  ['full', 'PATCH', '/tasks/:id', '{}', 404],
  ['full', 'POST', '/tasks/:id/retry', undefined, 404],
  ['full', 'DELETE', '/tasks/:id', undefined, 404],
  ['full', 'DELETE', '/files/:id'],
];

const queries = {
  [`DELETE ${lockPath}`]: 'owner=me&fence=1',
  'GET /search': 'q=x',
  'POST /sync-receive': 'from=b',
  'POST /files': 'producer=p1&filename=whole.txt',
};

/** Calls every route, and compares its status with what `statusFor` says of its right. */
async function expectStatuses(headers, statusFor) {
  for (const [right, method, pattern, body, refused] of routes) {
    const path = `${pattern.replace(lockPath, '/locks/a/k').replace(':id', id).replace(':md5', checksum).replace(':from', 'b')}?${queries[`${method} ${pattern}`] ?? ''}`;
    const length = body === 'whole' && { 'content-length': String(body.length) };
    const response = await a.request(path, { method, body, headers: { ...headers, ...length } });
    await response.arrayBuffer();
    expect(`${method} ${pattern} ${response.ok || response.status === refused ? 'ok' : response.status}`).toBe(
      `${method} ${pattern} ${statusFor(right)}`,
    );
  }
}

beforeEach(() => a.store(file));

test('the table above has every route but /health', () => {
  const served = new Set(a.app.routes.map(({ method, path }) => `${method} ${path}`));
  for (const [, method, pattern] of routes) served.delete(`${method} ${pattern}`);
  expect([...served]).toEqual(['ALL /*', 'GET /health']);
});

describe('with tokens', () => {
  const bearer = (secret) => ({ authorization: `Bearer ${secret}` });
  const basic = (secret) => ({ authorization: `Basic ${btoa(`anyone:${secret}`)}` });
  const only = (allowed) => (right) => (right === allowed ? 'ok' : 403);
  const ingestTokens = [
    { producer: 'p1', secret: 'secret-of-p1' },
    { producer: 'p2', secret: 'secret-of-p2' },
  ];
  beforeEach(() => a.configure({ access: { token: 'full:secret', ingestTokens, readTokens: ['read-secret'] } }));

  test.each([
    ['no token opens nothing', {}, () => 401],
    ['a wrong token opens nothing', bearer('full:secre'), () => 401],
    ['an empty Basic password opens nothing', basic(''), () => 401],
    ['a read token may only read', bearer('read-secret'), only('read')],
    ['also as a Basic password', basic('read-secret'), only('read')],
    ['an ingest token may only send', bearer('secret-of-p1'), only('send')],
    ["another producer's ingest token opens nothing of this one's", bearer('secret-of-p2'), () => 403],
    ['the full token opens everything, under any Host', { ...bearer('full:secret'), host: 'mesh.example' }, () => 'ok'],
    ['also as a Basic password with a colon', basic('full:secret'), () => 'ok'],
    ["but not from another site's page", { ...basic('full:secret'), origin: 'https://other.example' }, () => 403],
  ])('%s', (_name, headers, statusFor) => expectStatuses(headers, statusFor));

  test("a batch with one file of another producer's is refused whole", async () => {
    const parts = [new Sample({ producer: 'p2' }).whole(), new Sample({ producer: 'p1' }).whole()];
    expect(await refusal(a.postBatch(parts, '/ingest', bearer('secret-of-p2')))).toEqual([403, 'forbidden']);
    expect(await a.storedPieces()).toBe(1);
  });

  test('/health needs none, and a 401 lets a browser ask for the password', async () => {
    await request(a.server).get('/health').expect(200);
    await request(a.server)
      .get('/files')
      .expect(401)
      .expect('www-authenticate', /^Basic /);
  });
});

describe('without a token', () => {
  test.each([
    ['a foreign Host', { host: 'other.example' }],
    ['a Host that only starts like loopback', { host: '127.0.0.1.other.example' }],
    ['a foreign Origin', { origin: 'http://other.example' }],
    ['the Origin of another local port', { host: 'localhost:7400', origin: 'http://localhost:3000' }],
    ['the Origin of a sandboxed page', { origin: 'null' }],
  ])('%s is refused on every route', (_name, headers) => expectStatuses(headers, () => 403));

  test("loopback names and the node's own Origin are served", async () => {
    for (const host of ['localhost:7400', '127.0.0.1:7400', '[::1]:7400']) {
      await request(a.server)
        .get('/files')
        .set({ host, origin: `http://${host}` })
        .expect(200);
    }
  });

  test('--no-auth serves any Host', async () => {
    await a.configure({ access: { anyHost: true } });
    await request(a.server).get('/files').set('host', 'mesh.example').expect(200);
  });
});
