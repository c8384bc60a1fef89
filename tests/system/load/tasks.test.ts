import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { clientOf } from '../../functions/services/support.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { until } from '../../support/wait.ts';

test('100,000 items on two processes, one killed midway, with exact counts and flat memory', async () => {
  const count = 100_000;
  const flags = ['--plugin', 'tests/system/load/programs/numbers.mjs', '--lease', '2s'];
  // A gigabyte of items passes through this heap. Resident size would also count garbage that is not yet collected.
  const env = { NODE_OPTIONS: '--max-old-space-size=96' };
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], { flags, env });
  onTestFinished(() => mesh.close());
  const [node] = mesh.nodes;
  const doomed = await mesh.twin(node, flags);
  const log = join(mesh.folder(), 'log');
  const client = clientOf(node);
  const { id } = await client.startTask({ type: 'numbers', params: { count, log }, concurrency: 32 });
  mesh.run(['tick', '--nodes', `${node.url},${doomed.url}`, '--every', '200ms']);
  const reach = (condition) =>
    until('the task gets on', () => client.task(id).then((task) => condition(task) && task), 120_000);

  await reach(({ succeeded }) => succeeded > count / 3);
  await reach(({ succeeded, active, ranges }) => active > 32 && succeeded > ranges.done * 10_000 + 2000);
  await doomed.process.kill();
  const task = await reach(({ endedAt }) => endedAt);
  expect(task).toMatchObject({
    state: 'done',
    total: count,
    succeeded: count - 100,
    failed: 100,
    active: 0,
    queued: 0,
  });
  const { failures } = await client.taskFailures(id, { limit: 1000 });
  expect(failures.map(({ item }) => Number(item)).sort((x, y) => x - y)).toEqual(
    Array.from({ length: 100 }, (_, i) => i * 1000 + 999),
  );

  const lines = readFileSync(log, 'utf8')
    .trim()
    .split('\n')
    .map((line) => line.split(' '));
  expect(new Set(lines.map(([n]) => n)).size).toBe(count);
  expect(new Set(lines.map(([, pid]) => pid)).size).toBe(2);
  // Only what the killed one did after its last checkpoint.
  expect(lines.length - count).toBeLessThan(count / 10);
});
