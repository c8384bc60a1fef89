import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { secretOf, secure } from '../access/support.ts';
import { store } from '../names/support.ts';
import { dropFile, tempFolder } from '../support/files.ts';
import { stall, useNodes } from '../support/in-process.ts';
import { button, dragIn, goTo, link, panel, row, shows, signIn, useBrowser, visit } from './browser.ts';

const [a, b] = useNodes('a', 'b');
const open = useBrowser();
const root = tempFolder();
afterAll(() => rmSync(root, { recursive: true }));

const source = (name, bytes = name) => dropFile(join(root, 'from'), name, bytes);

async function openFiles(params = '') {
  const page = await open(`${a.url}/#files${params}`);
  await shows(page, 'Drop files or folders');
  return page;
}

test('a dropped folder is stored with its paths, and counts as stored only once it has its copies', async () => {
  const sources = { 'run 1/deep/é&?#.bin': randomBytes(2_500_000), 'run 1/empty': Buffer.alloc(0) };
  for (const [filename, bytes] of Object.entries(sources)) source(filename, bytes);
  const page = await openFiles();
  await page.getByLabel('Producer').fill('front desk');
  await shows(page, 'front desk/');
  const copying = stall(b, '/sync-receive');
  await dragIn(page, [join(root, 'from/run 1')]);
  await copying.reached;
  await goTo(page, 'Overview');
  await shows(page, '0 files stored, 2 to go');
  await page.getByRole('progressbar', { name: 'run 1/deep' }).waitFor();
  copying.release();
  await shows(page, '2 files stored');
  await shows(row(page, 'Latest files', 'é&?#.bin'), 'a b');
  const files = await b.files({ producer: 'front desk' });
  expect(files.map(({ filename }) => filename).sort()).toEqual(Object.keys(sources));
  for (const { id, filename } of files) expect((await b.content(id)).equals(sources[filename])).toBe(true);
});

test('a chosen folder goes into the folder that is on show, and a drop on another page goes nowhere', async () => {
  await store(a, 'd/there');
  source('picked/in/x');
  const page = await openFiles('?producer=p1&folder=d/');
  for (const title of ['Tasks', 'Overview']) {
    await goTo(page, title);
    await page.getByText('Drop files or folders').waitFor({ state: 'detached' });
    await dragIn(page, [source('stray')]);
  }
  await visit(page, `${a.url}/#files?producer=p1&folder=d/`);
  await page.getByLabel('Upload a folder').setInputFiles(join(root, 'from/picked'));
  await link(page, 'picked/').waitFor();
  await shows(page, /^1 file stored$/);
  expect((await a.files()).map(({ filename }) => filename)).toEqual(['d/picked/in/x', 'd/there']);
});

test('a drop counts although what lies under the pointer has just changed', async () => {
  const page = await openFiles();
  await dragIn(page, [source('x')], async () => {
    await shows(page, 'Drop to store');
    await page.evaluate(() => {
      document.body.appendChild(document.createElement('div')).style.cssText = 'position: fixed; inset: 0; z-index: 99';
    });
  });
  await shows(page, '1 file stored');
});

test('a file picked from the keyboard that fails says why, and a retry makes no second version', async () => {
  const page = await openFiles();
  b.down = true;
  // Playwright does not wait until the browser intercepts the dialog. The round trips of the first key see to that.
  const choosing = page.waitForEvent('filechooser');
  await page.getByLabel('Producer').press('Tab');
  await page.keyboard.press('Space');
  await (await choosing).setFiles({ name: 'note.txt', mimeType: 'text/plain', buffer: Buffer.from('hello') });
  await shows(page, '0 files stored, 1 failed');
  await shows(panel(page, 'Uploads').getByRole('listitem'), /1 of 2/);
  b.down = false;
  await button(page, 'Retry').click();
  await shows(page, '1 file stored');
  expect(await a.files()).toMatchObject([{ producer: 'console', filename: 'note.txt', size: 5 }]);
});

test('a large upload that the node refuses early shows the reason', async () => {
  await a.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER });
  const page = await openFiles();
  await dragIn(page, [source('large', Buffer.alloc(150_000_000))]);
  await shows(page, '1 failed');
  await shows(panel(page, 'Uploads'), /node a has less than/);
});

test.each([
  ['before the node has read it', () => stall(a, '/files'), 5],
  ['when the node has it whole', () => stall(b, '/sync-receive'), 5],
  ['in its middle', () => stall(b, '/sync-receive'), 40_000_000],
])('an upload that is cancelled %s leaves nothing', async (_when, hold, size) => {
  await Promise.all([a, b].map((node) => node.configure({ trashMs: 3_600_000 })));
  const page = await openFiles();
  const held = hold();
  await dragIn(
    page,
    ['1', '2', '3'].map((name) => source(name, randomBytes(size))),
  );
  await held.reached;
  await shows(page, '3 to go');
  await button(page, 'Cancel').click();
  await shows(page, /^0 files stored, 3 cancelled$/);
  held.release();
  for (const node of [a, b]) {
    await node.tick();
    for (const query of [{}, { state: 'receiving' }, { state: 'deleted', restorable: true }])
      expect(await node.files(query)).toEqual([]);
  }
});

test('a key that can only send has a page for that, and is told if it has cancelled too late', async () => {
  await secure([a, b]);
  const page = await signIn(
    await open(a.url),
    await secretOf(a, 'desk', ['send'], { producers: ['desk'], prefix: 'in/' }),
  );
  expect(await page.getByRole('link').allTextContents()).toEqual(['Upload']);
  await shows(page, 'desk/in/');
  const held = stall(b, '/sync-receive');
  await dragIn(page, [source('late')]);
  await held.reached;
  await button(page, 'Cancel').click();
  await shows(page, /in\/late cancelled too late, so it may be stored/);
  held.release();
});
