import { randomBytes } from 'node:crypto';
import { expect } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { sha256 } from '../../support/files.ts';
import { testWithNodes } from '../../watcher/site.ts';

const test = testWithNodes(1);

test('a pass that times out on a slow link shrinks, and the file gets through', async ({ site }) => {
  const bytes = randomBytes(2 * MiB);
  site.drop('f', bytes);
  const { relay, url } = await site.tap();
  let overdue = 0;
  // A link that cannot carry a mebibyte within the timeout, while the node behind it is well.
  relay.intercept = ({ body }, forward) => (body.length < MiB ? forward() : new Promise(() => overdue++));
  expect(await site.once({ nodes: url, 'fragment-size': '64KiB' })).toBe(0);
  expect(overdue).toBe(1);
  const [file] = await site.files();
  expect(await site.node.contentHash(file.id)).toBe(sha256(bytes));
});
