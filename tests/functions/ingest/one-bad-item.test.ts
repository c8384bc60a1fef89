import { randomBytes } from 'node:crypto';
import { expect } from 'vitest';
import { fileId } from '../../../shared/protocol/file.ts';
import { fromMsgpack, toMsgpack } from '../../../shared/protocol/msgpack.ts';
import { Mesh } from '../../support/mesh.ts';
import { until } from '../../support/wait.ts';
import { databases, testWithNodes } from '../../watcher/site.ts';

const test = testWithNodes(1);

function dropTwenty(site) {
  for (let i = 0; i < 20; i++) site.drop(`${i}`, randomBytes(i === 7 ? 2000 : 100));
}

test('a fragment over --max-fragment keeps back no other file of its pass', async ({ site }) => {
  const mesh = await Mesh.start(databases(1), { flags: ['--max-fragment', '1KiB'] });
  site.defer(() => mesh.close());
  dropTwenty(site);
  const watcher = site.watch({ nodes: mesh.urls, once: true });
  expect([await watcher.exited, site.sources]).toEqual([1, ['7']]);
  expect(watcher.logs.at(-1).problems).toMatchObject([
    { filename: '7', reason: expect.stringContaining('at most 1 KiB') },
  ]);
});

test('nor does one for whose sake a gateway refuses the whole pass', async ({ site }) => {
  dropTwenty(site);
  const tap = await site.tap();
  tap.onBatch = (parts, forward) =>
    parts.some(({ head }) => head.filename === '7') ? { status: 413, body: 'no' } : forward();
  expect([await site.once({ nodes: tap.url }), site.sources]).toEqual([1, ['7']]);
});

test.for([
  ['refused', { status: 403, body: 'no' }],
  ['put off', { status: 200, body: toMsgpack({ withdrawn: false, askAgain: true }) }],
])('a withdrawal that is %s is tried again, and holds up no later one', async ([, reply], { site }) => {
  const heads = ['refused', 'later'].map((filename) => ({ producer: site.name, filename, timestamp: 1, total: 2 }));
  const lines = [{ version: 1 }, ...heads.map((head) => [`withdraw:${fileId(head)}`, head])];
  site.drop('.dropmesh/state.jsonl', lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  const { relay, url } = await site.tap();
  let refusing = true;
  relay.intercept = ({ path, body }, forward) =>
    refusing && path.endsWith('/withdraw') && fromMsgpack(body).filename === 'refused' ? reply : forward();
  const withdrawn = async () => (await site.files({ state: 'deleted' })).map(({ filename }) => filename).join();
  site.watch({ nodes: url });
  await until('the later one is withdrawn', async () => (await withdrawn()) === 'later');
  refusing = false;
  await until('both are', async () => (await withdrawn()) === 'later,refused');
});
