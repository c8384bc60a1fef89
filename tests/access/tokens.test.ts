import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { expect, inject, onTestFinished, test } from 'vitest';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { scrape } from '../support/metrics.ts';
import { until } from '../support/wait.ts';
import { apiOf, clientOf } from './support.ts';

async function start(count, env) {
  const mesh = await Mesh.start(
    Array.from({ length: count }, () => freshDatabase(inject('mongoUri'))),
    { env },
  );
  onTestFinished(() => mesh.close());
  return mesh;
}

test('the full token is changed under load, and no request fails', async () => {
  const mesh = await start(3, { DROPMESH_TOKEN: 'old' });
  const state = { token: 'old', away: undefined, running: true, done: 0, failures: [] };
  const underWay = new Set();

  /** Asks for a copy on each node that runs, so that every pair of nodes has to get along. */
  async function work(worker) {
    for (let i = worker; state.running; i++) {
      const node = mesh.nodes[i % 3];
      if (node === state.away) continue;
      const [client, bytes] = [clientOf(node, state.token), randomBytes(i % 2 ? 100 : 3_000_000)];
      underWay.add(client);
      try {
        const { id } = await client.put(bytes, {
          producer: `w${worker}`,
          filename: `f${i}`,
          copies: state.away ? 2 : 3,
        });
        expect((await buffer(await client.content(id))).equals(bytes)).toBe(true);
        await client.delete(id, { purge: true });
      } catch (error) {
        state.failures.push(error);
      }
      underWay.delete(client);
      state.done++;
    }
  }
  const workers = Promise.all([0, 1, 2].map(work));
  onTestFinished(() => {
    state.running = false;
  });
  const rounds = async (count) => {
    const from = state.done;
    await until('the load has gone on', () => state.done >= from + count);
  };
  /** As a load balancer would: no request is on its way through a node when it stops. */
  async function restart(node, flags) {
    state.away = node;
    const earlier = [...underWay];
    await until('earlier requests have ended', () => earlier.every((client) => !underWay.has(client)));
    await node.restart(flags);
    state.away = undefined;
    await rounds(9);
  }

  for (const node of mesh.nodes) await restart(node, ['--token', 'new', '--old-token', 'old']);
  expect((await scrape(apiOf(mesh.nodes[0], 'new'))).dropmesh_old_token_requests_total).toBeGreaterThan(0);
  state.token = 'new';
  for (const node of mesh.nodes) await restart(node, ['--token', 'new']);
  state.running = false;
  await workers;
  expect(state.failures).toEqual([]);
  for (const node of mesh.nodes) expect((await apiOf(node, 'old').request('/files')).status).toBe(401);
});

test('a read token that looks scoped keeps working, and the node warns of it without repeating it', async () => {
  const [node] = (await start(1, { DROPMESH_TOKEN: 'full', DROPMESH_READ_TOKENS: 'seq:hush' })).nodes;
  await clientOf(node, 'full').put('x', { producer: 'other', filename: 'f' });
  expect(await apiOf(node, 'seq:hush').files()).toHaveLength(1);
  expect(node.process.output).toMatch(/reads EVERY producer's files.*dropmesh key add/);
  expect(node.process.output).not.toContain('hush');
});
