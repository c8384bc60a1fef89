import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as v from 'valibot';
import { expect, test } from 'vitest';
import { readConfig } from '../../../cli/flags/config.ts';
import { meshFlags, meshOptionsOf } from '../../../cli/flags/mesh.ts';
import { workFolder } from '../../cli/support.ts';
import { clientOf, failure, openShop, shop } from '../../functions/services/support.ts';
import { stall, useNodes } from '../../support/in-process.ts';
import { reservePort } from '../../support/ports.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';

const [a, b, c] = useNodes('a', 'b', 'c');
const whereIs = (node, options) => clientOf(a, options).service(shop, { node }).where();

test('a peer that is not enabled is never called, and still counts in the majority', async () => {
  await a.configure({ peerSettings: { b: { enabled: false } } });
  const [{ receipt }] = await a.ingest([new Sample().whole()], 'majority');
  await a.tick();
  expect([receipt.stores.map(({ node }) => node), b.calls]).toEqual([['a', 'c'], []]);
  expect(await failure(whereIs('b'))).toMatchObject({ code: 'peer_disabled' });
  expect((await a.status()).peers[0]).toMatchObject({ name: 'b', enabled: false, healthy: null, backlog: 1 });
  const [{ error }] = await a.ingest([new Sample().whole()], 3);
  expect(error.message).toBe('only 2 of 3 copies: b: node b is not enabled in the settings of node a');
});

test('with `announce`, a peer is called only once it has called', async () => {
  await a.configure({ peerSettings: { b: { connect: 'announce' } } });
  await a.store(new Sample());
  expect([(await a.tick()).sent, b.calls]).toEqual([1, []]);
  await b.tick();
  await a.tick();
  expect((await a.status()).peers[0]).toMatchObject({ name: 'b', healthy: true, backlog: 0 });
});

test('each peer gets its own credentials', async () => {
  await openShop(b, { access: { token: 'of-b' } });
  await openShop(c, { access: { token: 'of-c' } });
  await a.configure({ access: { token: 'of-a' }, peerSettings: { b: { token: 'of-b' } } });
  expect(await whereIs('b', { token: 'of-a' })).toBe('b');
  const { code, message } = await failure(whereIs('c', { token: 'of-a' }));
  expect([code, message]).toEqual(['unauthorized', `${a.url}: ${c.url}: the token is not valid`]);
});

test('each peer has its own timeout, also for a call that is passed on', async () => {
  await a.configure({ peerSettings: { b: { timeoutMs: 40 } } });
  const held = stall(b);
  expect(await failure(whereIs('b'))).toMatchObject({
    code: 'timeout',
    message: `${a.url}: ${b.url} did not answer within 0.04 s`,
  });
  held.release();
});

test('no more idle connections are kept than the pool has', async () => {
  await openShop(b);
  await a.configure({ peerSettings: { b: { pool: 2 } } });
  b.server.closeAllConnections();
  const held = stall(b);
  const calls = Array.from({ length: 6 }, () => whereIs('b'));
  await until('all six are there', () => b.calls.length === 6);
  held.release();
  await Promise.all(calls);
  const open = promisify(b.server.getConnections.bind(b.server));
  await until('two are left', async () => (await open()) === 2);
  await whereIs('b');
  expect(await open()).toBe(2);
});

test("calls rotate over a peer's URLs, and pass over one that is dead", async () => {
  await Promise.all([openShop(b), openShop(c)]);
  await a.configure({
    peers: [
      { name: 'x', urls: [b.url, c.url] },
      { name: 'y', urls: [`http://127.0.0.1:${await reservePort()}`, b.url] },
    ],
  });
  const answers = [];
  for (const node of 'xxxxyyy') answers.push(await whereIs(node));
  expect(answers.join('')).toBe('bcbcbbb');
});

test('flags give the defaults, and the configuration file the exceptions', () => {
  const path = join(workFolder(), 'node.json');
  writeFileSync(
    path,
    JSON.stringify({ peers: { c: { urls: ['http://c1:1', 'http://c2:1/'], timeout: '5s', enabled: true } } }),
  );
  const given = { peers: 'b=http://b1:1|http://b2:1,c=http://old:1', 'peer-enabled': 'false', 'lock-lease': '1m' };
  const flags = Object.entries(meshFlags).map(([name, flag]) => [
    name,
    v.parse(flag.schema, given[name] ?? flag.default),
  ]);
  const { peers, peerSettings } = meshOptionsOf('a', Object.fromEntries(flags), readConfig(path).peers);
  expect(peers).toEqual([
    { name: 'b', urls: ['http://b1:1', 'http://b2:1'] },
    { name: 'c', urls: ['http://c1:1', 'http://c2:1'] },
  ]);
  expect(peerSettings.defaults).toMatchObject({ enabled: false, timeoutMs: 60_000, lockLeaseMs: 60_000 });
  expect(peerSettings.byName.get('c')).toMatchObject({ enabled: true, timeoutMs: 5000 });
  writeFileSync(path, JSON.stringify({ peers: { c: { timout: '5s' } } }));
  expect(() => readConfig(path)).toThrow('peers.c.timout is not an option');
});
