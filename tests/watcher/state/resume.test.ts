import { randomBytes } from 'node:crypto';
import { appendFileSync, readdirSync, utimesSync } from 'node:fs';
import { expect } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { batchType, encodeBatch } from '../../../shared/protocol/batch.ts';
import { pack } from '../../../shared/protocol/fragment.ts';
import { until } from '../../support/wait.ts';
import { hasManifest, indexesOf, onlyManifest, testWithNodes, upTo } from '../site.ts';

const test = testWithNodes(1);

const bytes = randomBytes(40 * 1024);
const whole = [['f', bytes.toString('hex')]];
const smallPasses = { 'fragment-size': '1KiB', pass: 2 };
const hasIndex = (index) => (part) => indexesOf(part).includes(index);
const never = () => new Promise(() => undefined);

/** Each step says which batches reach the node, and in place of which reply the watcher dies. */
const steps = [
  { step: 'before the first pass', arrives: () => false, fatal: () => true, arrived: 0 },
  { step: 'in mid-file', arrives: (part) => indexesOf(part)[0] < 20, fatal: hasIndex(21), arrived: 20 },
  { step: 'with the receipt lost', arrives: () => true, fatal: hasManifest, arrived: 40 },
  { step: 'after the rename', arrives: (part) => !onlyManifest(part), fatal: onlyManifest, arrived: 40, held: 1 },
  { step: 'with the fresh receipt lost', arrives: () => true, fatal: onlyManifest, arrived: 40, held: 1 },
];

for (const { step, arrives, fatal, arrived, held = 0 } of steps) {
  test(`case 5: killed ${step}, it stores one file and sends no fragment twice`, async ({ site }) => {
    site.drop('f', bytes);
    const [first, second] = [await site.tap(), await site.tap()];
    let doomed: string | undefined;
    first.onBatch = async ([part], forward) => {
      const reply = arrives(part) ? await forward() : undefined;
      if (fatal(part)) doomed = part.id;
      return reply && !fatal(part) ? reply : never();
    };
    const watcher = site.watch({ nodes: first.url, ...smallPasses });
    await until('the step is reached', () => doomed && first.indexes.length === arrived);
    await watcher.kill();
    expect(site.held).toHaveLength(held);

    // Other flags must not change how a begun file is cut.
    expect(await site.once({ nodes: second.url })).toBe(0);
    expect(second.indexes).toEqual(upTo(40).slice(arrived));
    expect((await site.files()).map(({ id }) => id)).toEqual([doomed]);
    expect(await site.stored('hex')).toEqual(whole);
    expect([site.sources, site.held, await site.files({ state: 'receiving' })]).toEqual([[], [], []]);
  });
}

/** Starts a watcher whose link goes silent after fragment 10. */
async function stalledMidFile(site) {
  site.drop('f', bytes);
  const tap = await site.tap();
  tap.onBatch = ([part], forward) => (indexesOf(part)[0] < 10 ? forward() : never());
  const watcher = site.watch({ nodes: tap.url, ...smallPasses });
  await until('ten fragments have arrived', () => tap.indexes.length === 10);
  return watcher;
}

test('SIGTERM in mid-file ends the watcher cleanly, and the next one resumes', async ({ site }) => {
  const watcher = await stalledMidFile(site);
  expect(await watcher.stop('SIGTERM')).toBe(0);
  expect(readdirSync(site.path('.dropmesh')).sort()).toEqual(['held', 'reserve', 'state.jsonl']);
  const tap = await site.tap();
  expect(await site.once({ nodes: tap.url })).toBe(0);
  expect(tap.indexes).toEqual(upTo(40).slice(10));
  expect(await site.stored('hex')).toEqual(whole);
});

async function expectReplaced(site, firstId, content) {
  await site.drained();
  await until('the first upload is withdrawn', async () => (await site.files({ state: 'deleted' })).length > 0);
  const [withdrawn] = await site.files({ state: 'deleted' });
  expect(withdrawn.id).toBe(firstId);
  expect(await site.stored('hex')).toEqual([['f', content.toString('hex')]]);
  expect((await site.files())[0].timestamp > withdrawn.timestamp).toBe(true);
  expect(await site.files({ state: 'receiving' })).toEqual([]);
}

test('a source that changed while the watcher was down is withdrawn and sent anew', async ({ site }) => {
  await (await stalledMidFile(site)).kill();
  const [{ id }] = await site.files({ state: 'receiving' });
  appendFileSync(site.path('f'), 'more');
  expect(await site.once()).toBe(0);
  await expectReplaced(site, id, Buffer.concat([bytes, Buffer.from('more')]));
});

test('a source that changes in mid-send is withdrawn and sent anew', async ({ site }) => {
  site.drop('f', bytes);
  const tap = await site.tap();
  let changed: string | undefined;
  // No pass is answered before the change, so the reading cannot have reached the end.
  tap.onBatch = ([{ id }], forward) => {
    if (!changed) appendFileSync(site.path('f'), 'more');
    changed ??= id;
    return forward();
  };
  site.watch({ nodes: tap.url, ...smallPasses });
  await until('the source has changed', () => changed);
  await expectReplaced(site, changed, Buffer.concat([bytes, Buffer.from('more')]));
});

test('on a 409 the upload is withdrawn, and the source becomes a new file', async ({ site }) => {
  site.drop('f', bytes);
  const tap = await site.tap();
  const planted = tap.beforeReply(hasIndex(1), async ([{ id, head }]) => {
    const body = Buffer.concat(encodeBatch([{ id, head, fragments: [pack(id, 40, Buffer.from('other bytes'))] }]));
    await site.node.post('/ingest', body, { 'content-type': batchType });
    return id;
  });
  site.watch({ nodes: tap.url, ...smallPasses });
  await expectReplaced(site, await planted, bytes);
});

test('on a 410 before the receipt the source stays and is reported, until it is touched', async ({ site }) => {
  site.drop('f', bytes);
  const tap = await site.tap();
  const deleted = tap.beforeReply(hasIndex(1), ([{ id }]) => site.node.delete(id));
  site.watch({ nodes: tap.url, ...smallPasses });
  await deleted;
  await site.reportsProblem('f', 'stuck', /deleted from the mesh/);
  expect([site.sources, await site.files()]).toEqual([['f'], []]);

  utimesSync(site.path('f'), 1e9, 1e9);
  await site.drained();
  expect(await site.stored('hex')).toEqual(whole);
});

test('case 12: while the node is full the source stays and the reason shows; then sending resumes', async ({
  site,
}) => {
  const full = await site.mesh.twin(site.node, ['--min-free', '1000000GiB']);
  site.drop('f', bytes);
  const tap = await site.tap();
  let isFull = true;
  tap.onBatch = async ([part], forward, { path, body }) => {
    if (!isFull || indexesOf(part)[0] < 10) return forward();
    const reply = await full.post(path, body, { 'content-type': batchType });
    return { status: reply.status, body: await reply.text() };
  };
  site.watch({ nodes: tap.url, ...smallPasses });
  await site.reportsProblem('f', 'stuck', /has less than .* free/);
  expect([site.sources, tap.indexes]).toEqual([['f'], upTo(10)]);

  isFull = false;
  await site.drained();
  expect(await site.stored('hex')).toEqual(whole);
  expect(tap.indexes).toEqual(upTo(40));
});

test('a file whose timestamp cannot be saved waits, as a crash would repeat it, and is sent if that lasts', async ({
  site,
}) => {
  await site.once();
  site.forbidSaving();
  const watcher = site.watch();
  const timeOf = (text) => JSON.parse(watcher.output.split('\n').find((line) => line.includes(text))).time;
  // An earlier failure does not shorten the wait: for all that the watcher knows, this is a new one.
  await until(
    'a report was not noted long ago',
    () => Date.now() - timeOf('cannot save the state') > limits.unsavedWaitMs,
  );
  const droppedAt = Date.now();
  site.drop('f', 'bytes');
  await site.drained();
  expect(timeOf('"stored"') - droppedAt).toBeGreaterThanOrEqual(limits.unsavedWaitMs);
});
