import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { apiOf, clientOf, put, secretOf, secure, token } from '../access/support.ts';
import { makeRun } from '../runs/support.ts';
import { receiver, sendTo, skipWaits } from '../shared/events/support.ts';
import { useNodes } from '../support/in-process.ts';
import { cleanReport } from '../support/sample.ts';
import { barriersOn, button, shows, signIn, useBrowser, visit } from './browser.ts';

const [a] = useNodes('a');
const open = useBrowser();

const markup = '<img src=x onerror=alert(1)><script>alert(1)</script>"&#?=%';
const producer = 'genomics-core-facility_novaseq-6000 basement';

/** Fills every page, and gives for each view its address, a text that it waits for, and the button of a dialog. */
async function fill() {
  const hook = await receiver();
  hook.answer = ({ value }) => (value.filename === 'scans/report.pdf' ? 400 : 200);
  await sendTo([a], [hook.url], { outboxAttempts: 1, access: { token }, trashMs: 3_600_000 });
  const run = await makeRun(a, '2026-01-31_run42', { 'reads/lane1.fastq': 'ACGT', DONE: '' }, { producer, token });
  for (const name of [
    'scans/report.pdf',
    'scans/report.pdf',
    'scans/2026/a.tif',
    `scans/${markup.replace('/', '')}\u202efdp.exe${'w'.repeat(300)}`,
  ])
    await put(a, name);
  for (const name of [`p${markup}`, '__proto__', 'w'.repeat(200)]) await put(a, 'x', name);
  await clientOf(a).delete((await put(a, 'scans/draft.txt')).id);
  await secretOf(a, 'lab', ['read', 'send'], { producers: [producer], prefix: 'reads/', expires: '90d' });
  const report = { ...cleanReport, stuck: 1, problems: [{ filename: markup, state: 'stuck', reason: markup }] };
  await apiOf(a).post('/rpc/uploads/report', toMsgpack({ producer, report }));
  for (const _ of [1, 2]) await skipWaits([a]).then(() => apiOf(a).post('/task-tick'));
  await clientOf(a).startTask({ type: 'scrub', params: { producer } });
  return {
    overview: ['overview', 'fragments'],
    producers: ['files', 'with all versions'],
    folder: ['files?producer=p1&folder=scans/', '\\u202efdp'],
    archive: ['files?producer=p1&folder=scans/', 'RENAMED.txt', 'Download this folder'],
    search: ['files?q=scan', 'Only names'],
    versions: ['files?producer=p1&filename=scans/report.pdf', 'SHA-256'],
    delete: ['files?producer=p1&folder=scans/', 'the newest', 'Delete scans/report.pdf'],
    share: ['files?producer=p1&folder=scans/', 'It works for', 'Share scans/report.pdf'],
    runs: ['runs', 'run42'],
    run: [`runs?id=${run.id}`, 'Checksums'],
    trash: ['trash', 'draft'],
    usage: ['usage', 'every version'],
    tasks: ['tasks', 'Concurrency'],
    'new-task': ['tasks', 'Bandwidth', 'Start a task'],
    events: ['events', 'produced'],
    keys: ['keys', 'active'],
    'new-key': ['keys', '__proto__', 'New key'],
    audit: ['audit', 'draft'],
  };
}

// SCREENSHOTS names a folder for a picture of each.
test.each([
  ['desktop', { viewport: { width: 1240, height: 800 } }],
  ['phone', { viewport: { width: 360, height: 700 }, colorScheme: 'dark' }],
])(
  'on a %s, every page and dialog fits, keeps names as text, and satisfies axe-core',
  { timeout: 240_000 },
  async (device, options) => {
    const views = await fill();
    const page = await open(`${a.url}/`, options);
    const barriers = [];
    const examine = async (name) => {
      barriers.push(...(await barriersOn(page)).map((barrier) => `${name}: ${barrier}`));
      expect([await page.locator('img').count(), await page.locator('script').count()]).toEqual([0, 1]);
      if (!process.env.SCREENSHOTS) return;
      mkdirSync(process.env.SCREENSHOTS, { recursive: true });
      await page.screenshot({
        path: join(process.env.SCREENSHOTS, `${device}-${name}.png`),
        fullPage: true,
        caret: 'initial',
      });
    };
    await shows(page, 'Key or token');
    await examine('sign-in');
    await signIn(page, token);
    for (const [name, [address, text, opener]] of Object.entries(views)) {
      await visit(page, `${a.url}/#${address}`);
      if (opener) await button(page, opener).click();
      await shows(opener ? page.getByRole('dialog') : page, text);
      await examine(name);
      if (opener) await page.keyboard.press('Escape');
    }
    expect(barriers).toEqual([]);
  },
);

test.each([360, 1000])('at a width of %i, a long producer name wraps between its words or is cut', async (width) => {
  await secure([a]);
  const words = ['genomics', 'facility', 'novaseq', 'basement', 'w'.repeat(100)];
  await put(a, `${'long-name-'.repeat(30)}.txt`, `${producer} ${words.at(-1)}`);
  const page = await signIn(await open(`${a.url}/#files?view=latest`, { viewport: { width, height: 700 } }), token);
  const linesOfWords = await page.locator('td[data-title=Producer] .name').evaluate((name, words) => {
    return words.map((word) => {
      const text = [...name.childNodes].find(({ data }) => data?.includes(word));
      const range = new Range();
      range.setStart(text, text.data.indexOf(word));
      range.setEnd(text, text.data.indexOf(word) + word.length);
      return new Set([...range.getClientRects()].map(({ top }) => top)).size;
    });
  }, words);
  expect(linesOfWords).toEqual([1, 1, 1, 1, 1]);
  expect(await barriersOn(page)).toEqual([]);
});
