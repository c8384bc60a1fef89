import { once } from 'node:events';
import { expect, test } from 'vitest';
import { refusal, stall, useNodes } from '../../support/in-process.ts';
import { until } from '../../support/wait.ts';
import { clientOf, failure } from '../services/support.ts';

const [a, b, c] = useNodes('a', 'b', 'c');
const send = (node, method, path, body) =>
  node.request(`/locks/${path}`, { method, body: body && JSON.stringify(body) });
const ask = async (...request) => (await send(...request)).json();
const name = { node: 'a', key: 'k' };
const expire = () => a.db.collection('leases').updateOne({ _id: 'lock/k' }, { $set: { expiresAt: new Date(0) } });

test('a lock is exclusive through every node, and only its holder renews and unlocks it', async () => {
  expect(await ask(c, 'GET', 'a/k')).toEqual({ ...name, owner: null, fence: 0, expiresAt: null, count: 0 });
  const grant = await ask(b, 'POST', 'a/k', { owner: 'one' });
  expect(grant).toMatchObject({ owner: 'one', fence: 1, leaseMs: 300_000 });
  for (const node of [a, b, c]) {
    expect(await refusal(send(node, 'POST', 'a/k', { owner: 'two' }))).toEqual([409, 'locked']);
    expect(await ask(node, 'GET', 'a/k')).toMatchObject({ owner: 'one', fence: 1, expiresAt: grant.expiresAt });
  }
  for (const [owner, fence] of [
    ['two', 1],
    ['one', 2],
  ]) {
    expect(await refusal(send(c, 'PUT', 'a/k', { owner, fence }))).toEqual([409, 'not_holder']);
    expect(await refusal(send(c, 'DELETE', `a/k?owner=${owner}&fence=${fence}`))).toEqual([409, 'not_holder']);
  }
  expect((await ask(c, 'PUT', 'a/k', { owner: 'one', fence: 1, leaseMs: 600_000 })).expiresAt > grant.expiresAt).toBe(
    true,
  );
  expect(await ask(c, 'DELETE', 'a/k?owner=one&fence=1')).toMatchObject({ owner: null, fence: 1 });
  expect(await ask(a, 'POST', 'a/k', { owner: 'two' })).toMatchObject({ fence: 2 });
  expect(await ask(a, 'POST', 'b/k', { owner: 'one' })).toMatchObject({ fence: 1 });
});

test('an owner leaves as often as it entered, and a repeated request counts once', async () => {
  const counts = [];
  for (const requestId of ['x', 'x', 'y', undefined, 'y'])
    counts.push((await ask(b, 'POST', 'a/k', { owner: 'one', requestId })).count);
  for (const requestId of ['x', 'x', '', 'z', 'z'])
    counts.push((await ask(b, 'DELETE', `a/k?owner=one&fence=1&requestId=${requestId}`)).count);
  expect(counts).toEqual([1, 1, 2, 3, 3, 2, 2, 1, 0, 0]);
  expect(await refusal(send(b, 'DELETE', 'a/k?owner=one&fence=1'))).toEqual([409, 'not_holder']);
});

test('entering again never shortens a grant, and one that ran out starts anew', async () => {
  const { expiresAt } = await ask(a, 'POST', 'a/k', { owner: 'one' });
  expect(await ask(a, 'POST', 'a/k', { owner: 'one', leaseMs: 100 })).toMatchObject({ expiresAt, count: 2 });
  await expire();
  expect(await refusal(send(a, 'PUT', 'a/k', { owner: 'one', fence: 1 }))).toEqual([409, 'not_holder']);
  expect(await ask(a, 'POST', 'a/k', { owner: 'one' })).toMatchObject({ fence: 2, count: 1 });
});

test('a request waits for the holder to leave or run out, and no longer than it said', async () => {
  await ask(a, 'POST', 'a/k', { owner: 'one', leaseMs: 200 });
  const second = await ask(b, 'POST', 'a/k', { owner: 'two', waitMs: 60_000 });
  expect(await refusal(send(b, 'POST', 'a/k', { owner: 'three', waitMs: 30 }))).toEqual([409, 'locked']);
  const third = ask(c, 'POST', 'a/k', { owner: 'three', waitMs: 60_000 });
  await clientOf(a).unlock(second);
  expect([second.fence, (await third).fence]).toEqual([2, 3]);
});

test('of thirty that race for a new key, one wins', async () => {
  const tries = Array.from({ length: 30 }, (_, i) => clientOf([a, b, c][i % 3]).tryLock(name));
  expect((await Promise.all(tries)).filter(Boolean)).toMatchObject([{ fence: 1 }]);
});

test('a lock is unavailable while its node is down, and never lives in two stores', async () => {
  a.down = true;
  expect(await refusal(send(b, 'POST', 'a/k', { owner: 'one' }))).toEqual([502, 'unreachable']);
  expect(await refusal(send(b, 'POST', 'x/k', { owner: 'one' }))).toEqual([404, 'unknown_node']);
  await b.configure({ peers: [{ name: 'a', url: c.url }] });
  expect(await refusal(send(b, 'POST', 'a/k', { owner: 'one' }))).toEqual([404, 'unknown_node']);
});

test('keys and owners are only text, and cannot touch the leases of the mesh', async () => {
  for (const key of ['mesh/sync-tick', '../mesh/sync-tick', '$fence', 'a b/%41?#ü']) {
    const lock = await clientOf(b).tryLock({ node: 'a', key, owner: '$owner', requestId: '$count' });
    expect(lock).toMatchObject({ key, owner: '$owner', fence: 1 });
    expect(await clientOf(c).isHeldBy(lock)).toBe(true);
    expect(await clientOf(c).isHeldBy({ ...lock, owner: 'other' })).toBe(false);
  }
  expect(await a.tick()).toMatchObject({ ran: true });
});

test.each([
  [{}, 'owner is missing'],
  [{ owner: { $ne: '' } }, 'owner must be string'],
  [{ owner: 'x', leaseMs: 0 }, 'leaseMs must be a whole number from 100 to 86400000'],
  [{ owner: 'x', wait: 5 }, 'wait is not an option'],
])('a bad request names its fault: %j', async (body, message) => {
  expect(await ask(a, 'POST', 'a/k', body)).toEqual({ error: { code: 'bad_request', message } });
});

test("the lease's default is a setting for each peer", async () => {
  await b.configure({ peerSettings: { a: { lockLeaseMs: 7000 } } });
  expect(await ask(b, 'POST', 'a/k', { owner: 'one' })).toMatchObject({ leaseMs: 7000 });
  expect(await ask(b, 'POST', 'c/k', { owner: 'one' })).toMatchObject({ leaseMs: 300_000 });
});

test('withLock renews while its work runs, and unlocks however that ends', async () => {
  // The first renewal comes after a quarter of the lease, and a stall must not use up the rest.
  const result = await clientOf(b).withLock({ ...name, leaseMs: 16_000 }, async (_, lock) => {
    expect(await failure(clientOf(c).withLock(name, () => 'never'))).toMatchObject({ code: 'locked' });
    return until('it is renewed', async () => (await ask(a, 'GET', 'a/k')).expiresAt > lock.expiresAt);
  });
  expect(result).toBe(true);
  await expect(clientOf(b).withLock(name, () => Promise.reject(new Error('mine')))).rejects.toThrow('mine');
  expect(await ask(a, 'GET', 'a/k')).toMatchObject({ owner: null, fence: 2 });
});

test('withLock aborts its work when the grant is gone', async () => {
  const work = (signal) => Promise.all([once(signal, 'abort'), expire()]);
  expect(await failure(clientOf(b).withLock({ ...name, leaseMs: 1000 }, work))).toMatchObject({ code: 'not_holder' });
});

test('and when its node stops answering', async () => {
  let held = {};
  const work = (signal) => {
    held = stall(a);
    return once(signal, 'abort');
  };
  expect(await failure(clientOf(b).withLock({ ...name, leaseMs: 1000 }, work))).toMatchObject({ code: 'not_holder' });
  held.release?.();
});

test('work that outlived its grant unnoticed does not pass for done', async () => {
  expect(await failure(clientOf(a).withLock(name, expire))).toMatchObject({ code: 'not_holder' });
});
