import { expect, inject, onTestFinished, test } from 'vitest';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { until } from '../support/wait.ts';

test('a frozen node does not delay the ticks of another, and is ticked again once it thaws', async () => {
  const mesh = new Mesh();
  onTestFinished(() => mesh.close());
  const [frozen, live] = await Promise.all(
    ['a', 'b'].map((name) => mesh.twin({ name, uri: freshDatabase(inject('mongoUri')) })),
  );
  frozen.process.freeze();
  const scheduler = mesh.run(['tick', '--nodes', `${frozen.url},${live.url}`, '--every=20ms', '--log-level=debug']);
  const about = (node) => scheduler.logs.filter(({ msg }) => msg.includes(node.url) && !msg.startsWith('ticking'));

  await until('the live node has had five ticks', () => about(live).filter(({ ran }) => ran).length >= 5);
  // The first call to the frozen node has neither ended nor been given up.
  expect(about(frozen)).toEqual([]);

  frozen.process.thaw();
  await until('the thawed node is ticked', async () => (await frozen.status()).lastSync);
  frozen.process.freeze();
  expect(await scheduler.stop()).toBe(0);
});
