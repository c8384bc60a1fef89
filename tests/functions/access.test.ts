import request from 'supertest';
import { beforeEach, describe, expect, test } from 'vitest';
import { refusal, useNodes } from '../support/in-process.ts';
import { Sample } from '../support/sample.ts';
import { callRoute, file, routes } from './routes.ts';

const [a] = useNodes('a');

/** Calls every route, and compares its status with what `statusFor` says of its right. */
async function expectStatuses(headers, statusFor) {
  for (const row of routes) {
    const [right, method, pattern, , refused] = row;
    const response = await callRoute(a, row, headers);
    await response.arrayBuffer();
    expect(`${method} ${pattern} ${response.ok || response.status === refused ? 'ok' : response.status}`).toBe(
      `${method} ${pattern} ${statusFor(right)}`,
    );
  }
}

beforeEach(() => a.store(file));

test('the table has every route but /health and those of links and sessions', () => {
  const served = new Set(
    a.app.routes.filter(({ method }) => method !== 'ALL').map(({ method, path }) => `${method} ${path}`),
  );
  for (const [, method, pattern] of routes) served.delete(`${method} ${pattern}`);
  expect([...served]).toEqual(['GET /links/*', 'GET /session', 'POST /session', 'DELETE /session', 'GET /health']);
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

  test.each(['read', 'send', 'delete', 'admin'])('a key that can %s can do nothing else', async (right) => {
    const body = JSON.stringify({ name: 'k', can: right === 'admin' ? ['admin', 'read'] : [right] });
    const { secret, can } = await a.json('/keys', { method: 'POST', body, headers: bearer('full:secret') });
    await expectStatuses(right === 'read' ? basic(secret) : bearer(secret), (needed) =>
      can.includes(needed) ? 'ok' : 403,
    );
  });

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
