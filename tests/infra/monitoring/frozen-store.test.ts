import { expect, onTestFinished, test } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { NodeProcess } from '../../support/mesh.ts';
import { scrape } from '../../support/metrics.ts';
import { Mongod } from '../../support/mongod.ts';
import { reservePort } from '../../support/ports.ts';
import { until } from '../../support/wait.ts';

test('with MongoDB frozen a scrape ends in time and shows no old reading, and it recovers', async () => {
  const mongod = await Mongod.start();
  const node = new NodeProcess({ name: 'a', port: await reservePort(), uri: mongod.uri });
  onTestFinished(() => Promise.all([node.process.kill(), mongod.remove()]));
  await node.start();
  expect(await scrape(node)).toHaveProperty('dropmesh_free_bytes');

  mongod.freeze();
  const started = performance.now();
  const metrics = await scrape(node);
  expect(performance.now() - started).toBeLessThan(limits.probeMs + 2000);
  expect(metrics.dropmesh_store_up).toBe(0);
  expect(metrics).not.toHaveProperty('dropmesh_free_bytes');

  mongod.thaw();
  await until('the store is up', async () => (await scrape(node)).dropmesh_store_up === 1);
});
