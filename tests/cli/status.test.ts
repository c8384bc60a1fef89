import { expect, test } from 'vitest';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { stall, useNodes } from '../support/in-process.ts';
import { cleanReport, Sample } from '../support/sample.ts';
import { run, runJson } from './support.ts';

const [a, b] = useNodes('a', 'b');
const stuck = { stuck: 1, problems: [{ filename: 'x\x1b.tif', state: 'stuck', reason: 'it cannot be read' }] };

async function report(producer, changes) {
  const response = await a.post('/rpc/uploads/report', toMsgpack({ producer, report: { ...cleanReport, ...changes } }));
  expect(response.status).toBe(200);
}

test('status starts with what is wrong, and exits with 0 only if nothing is', async () => {
  await a.tick();
  expect(await run(a, ['status'])).toMatchObject({ code: 0, out: expect.stringMatching(/^Node a sees nothing wrong/) });
  b.down = true;
  await a.store(new Sample());
  await a.tick();
  await report('p1', stuck);
  const { code, out } = await run(a, ['status']);
  expect(code).toBe(1);
  expect(out.split('\n').slice(0, 7)).toEqual([
    'Node a sees 3 problems.',
    expect.stringContaining('PROBLEM: node b is failing'),
    expect.stringContaining('Start it'),
    expect.stringContaining('PROBLEM: 1 file on fewer than a majority'),
    '    Keep the store of node a.',
    expect.stringContaining('PROBLEM: watcher p1 has 1 stuck file'),
    '    x\\u001b.tif: it cannot be read',
  ]);
});

test('a scheduler or a busy watcher that has gone silent is a problem', async () => {
  const longAgo = new Date(Date.now() - 3_600_000);
  await report('busy', { waiting: 2 });
  await report('done');
  await a.db.collection('reports').updateMany({}, { $set: { at: longAgo } });
  await a.db.collection('meta').updateOne({ _id: 'store' }, { $set: { lastSync: longAgo } });
  const { code, json } = await runJson(a, ['status']);
  expect([code, json.ok, json.name]).toEqual([1, false, 'a']);
  expect(json.findings).toMatchObject([
    { level: 'problem', message: expect.stringContaining('last tick 1h ago') },
    { level: 'problem', message: 'watcher busy last reported 1h ago, with 2 files unsent' },
    { level: 'note', message: 'watcher done last reported 1h ago' },
    { level: 'note', message: 'node b has had no tick yet', node: 'b' },
  ]);
});

test('status --producer exits with 0 only if that site is safe to wipe', async () => {
  await Promise.all([report('clean'), report('stuck', stuck), report('unscanned', { scanAgeMs: null })]);
  const sites = ['clean', 'stuck', 'unscanned', 'misspelt'];
  expect(await Promise.all(sites.map((site) => run(a, ['status', '--producer', site])))).toMatchObject([
    { code: 0, out: expect.stringContaining('clean is safe to wipe') },
    { code: 1, out: expect.stringMatching(/NOT safe to wipe: 1 stuck.*\n.*cannot be read/) },
    { code: 3, out: expect.stringContaining('no recent, complete scan') },
    { code: 3, out: expect.stringContaining('never heard of it') },
  ]);
});

test('status --producer --fresh does not rest on a scan from before it was asked', async () => {
  const answerAfter = async (...reports) => {
    await report('p1');
    // Each report comes between two of the command's looks.
    const steps = [undefined, ...reports];
    a.gate = () => {
      const changes = steps.shift();
      return changes && report('p1', changes);
    };
    const { code } = await run(a, ['status', '--producer', 'p1', '--fresh']);
    return [code, steps.length];
  };
  expect(await answerAfter({ scanAgeMs: 9000 }, { waiting: 1 })).toEqual([1, 0]);
  expect(await answerAfter({ scanAgeMs: 9000 }, { scanAgeMs: 0 })).toEqual([0, 0]);
});

test('a node below its --min-free is a problem, however much is free', async () => {
  await a.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER });
  expect(await run(a, ['status'])).toMatchObject({ code: 1, out: expect.stringContaining('refuses fragments') });
});

test('a missing token and a silent node have exit codes of their own', async () => {
  await a.configure({ access: { token: 'full', readTokens: ['reader'] } });
  expect(await run(a, ['status'])).toMatchObject({ code: 5, err: expect.stringContaining('DROPMESH_TOKEN') });
  expect((await run(a, ['status'], { env: { DROPMESH_TOKEN: 'reader' } })).code).toBe(0);
  const stalled = stall(a);
  expect(await run(a, ['status', '--timeout', '100ms'])).toMatchObject({
    code: 4,
    err: expect.stringContaining('silent'),
  });
  stalled.release();
});
