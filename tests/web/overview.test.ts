import { expect, test } from 'vitest';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { reservePort } from '../support/ports.ts';
import { cleanReport, Sample } from '../support/sample.ts';
import { button, panel, row, shows, useBrowser } from './browser.ts';

const [a] = useNodes('a');
const open = useBrowser();

const report = (producer, changes) =>
  a.post('/rpc/uploads/report', toMsgpack({ producer, report: { ...cleanReport, ...changes } }));

test('all that is wrong is at the top, worst first, by the clock of the node', async () => {
  const file = new Sample({ filename: 'rotten.bin' });
  await a.store(file);
  await flipStoredBit(a.db, file.id);
  await a.request(`/files/${file.id}/content`);
  await report('lab', { stuck: 1, problems: [{ filename: 'x.raw', state: 'stuck', reason: 'permission denied' }] });
  await report('share', { error: 'the folder is gone' });
  const silences = [
    ['ship', 3_600_000, { waiting: 4 }],
    ['idle', 3_600_000, {}],
    ['retired', 48 * 3_600_000, {}],
  ];
  for (const [_id, ms, changes] of silences) {
    await report(_id, changes);
    await a.db.collection('reports').updateOne({ _id }, { $set: { at: new Date(Date.now() - ms) } });
  }
  await a.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER });

  const page = await open(a.url);
  await page.clock.setSystemTime(new Date('2099-01-01'));
  await page.reload();
  const summary = panel(page, 'Summary');
  await shows(summary, '5 problems');
  expect(await summary.locator('li strong').allTextContents()).toEqual([
    expect.stringContaining('Node a refuses fragments'),
    '1 file damaged on node a.',
    'Watcher lab has 1 stuck file.',
    'Watcher share: the folder is gone.',
    'Watcher ship last reported 1h ago, with 4 files unsent.',
    'Node a has had no tick yet.',
    'Watcher idle last reported 1h ago.',
  ]);
  for (const { advice } of (await a.status()).findings) await shows(summary, advice.replaceAll('`', ''));
  await button(summary, 'Start a scrub').click();
  await shows(page, 'The task scrub has started');
  expect((await a.json('/tasks')).tasks).toMatchObject([{ type: 'scrub', state: 'running' }]);
  await shows(summary, 'x.raw: permission denied');
  await shows(row(page, 'Producers', 'retired'), 'Silent');
  await summary.getByRole('link', { name: 'rotten.bin' }).click();
  await shows(panel(page, 'Files'), 'Damaged');
});

test('a node without its store still serves the page, which names the cause', async () => {
  await a.configure({ uri: `mongodb://127.0.0.1:${await reservePort()}/none` });
  await shows(panel(await open(a.url), 'Summary'), "this node's MongoDB is not available");
});

test('the chart draws each producer, and can be split by node from the keyboard', async () => {
  await a.store([new Sample({ producer: 'p1', sizes: [9, 9, 9] }), new Sample({ producer: 'p2' })]);
  await a.postBatch([new Sample({ sizes: [9, 9] }).whole()], '/sync-receive?from=b');
  const page = await open(a.url);
  const legend = () => panel(page, 'Fragments per minute').getByRole('listitem').allTextContents();
  const pixelsOfSeries = () =>
    page.locator('canvas').evaluate((canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      const counts = new Map();
      for (let i = 0; i < data.length; i += 4) {
        const colour = `#${((data[i] << 16) | (data[i + 1] << 8) | data[i + 2]).toString(16)}`;
        counts.set(colour, (counts.get(colour) ?? 0) + 1);
      }
      return [0, 1].map((i) => counts.get(getComputedStyle(canvas).getPropertyValue(`--series-${i}`)));
    });
  await expect.poll(legend, { timeout: 20_000 }).toEqual(['p1 5 fragments', 'p2 1 fragment']);
  await expect.poll(() => pixelsOfSeries().then(([p1, p2]) => Math.round(p1 / p2)), { timeout: 20_000 }).toBe(5);
  await page.getByLabel('By producer').press('ArrowRight');
  await expect.poll(legend, { timeout: 20_000 }).toEqual(['a 4 fragments', 'b 2 fragments']);
  expect(page.url()).toContain('#overview?by=consumer');
});
