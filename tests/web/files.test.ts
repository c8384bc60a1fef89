import { readFileSync } from 'node:fs';
import { beforeEach, expect, test } from 'vitest';
import { clientOf } from '../access/support.ts';
import { store } from '../names/support.ts';
import { makeRun } from '../runs/support.ts';
import { stall, useNodes } from '../support/in-process.ts';
import { Sample } from '../support/sample.ts';
import { unpack } from '../support/zip.ts';
import {
  button,
  dialog,
  download,
  eventually,
  follow,
  goTo,
  link,
  lists,
  panel,
  row,
  shows,
  useBrowser,
  visit,
} from './browser.ts';

const [a, b] = useNodes('a', 'b');
const open = useBrowser();
beforeEach(() => Promise.all([a, b].map((node) => node.configure({ trashMs: 3_600_000 }))));

const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.tagName);

test('producers and folders have their sizes and addresses, and a folder comes as one archive', async () => {
  await store(a, 'scans/2026/a.tif', 'a'.repeat(2048));
  await store(a, 'scans/b & #c.tif', 'b'.repeat(1024));
  await store(a, '../odd', 'odd', { producer: '..' });
  const page = await open(`${a.url}/#files`);
  await shows(row(page, 'Files', 'p1'), '3 KiB');
  for (const name of ['..', '../']) await follow(page, name);
  await lists(page, ['odd']);
  await goTo(page, 'Files');
  for (const name of ['p1', 'scans/']) await follow(page, name);
  await lists(page, ['2026/', 'b & #c.tif']);
  await shows(row(page, 'Files', '2026/'), '2 KiB');

  const again = await open(page.url());
  await lists(again, ['2026/', 'b & #c.tif']);
  await button(again, 'Download this folder').click();
  await shows(dialog(again), '2 files, 3 KiB in all');
  const { name, path } = await download(again, link(again, 'Download the ZIP file'));
  expect([name, Object.keys(unpack(readFileSync(path))).sort()]).toEqual([
    'scans.zip',
    ['scans/2026/a.tif', 'scans/b & #c.tif'],
  ]);
  await page.goBack();
  await lists(page, ['scans/']);
});

test('a large folder comes in pages, and the start of a name leads into it', async () => {
  const names = Array.from({ length: 120 }, (_, i) => `f${String(i).padStart(3, '0')}`);
  await a.store(
    names.map((name) => new Sample({ filename: `d/${name}` })),
    2,
  );
  const page = await open(`${a.url}/#files?producer=p1&folder=d/`);
  await lists(page, names.slice(0, 50));
  await follow(page, 'Next page');
  await lists(page, names.slice(50, 100));
  await page.getByLabel('Name starts with').fill('f11');
  await lists(page, names.slice(110));
});

test("a name's versions have one order over all pages, and its address shows it on the first screen", async () => {
  const times = Array.from({ length: 60 }, (_, i) => 1e12 + ((i * 37) % 60) * 1000);
  const versions = times.map((timestamp) => new Sample({ filename: 'r.pdf', timestamp }));
  await a.store([...versions, new Sample({ filename: 'r.pdf.bak' })], 2);
  await a.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER });
  const ids = versions
    .toSorted((x, y) => y.head.timestamp - x.head.timestamp)
    .map(({ id }) => expect.stringContaining(id));
  const page = await open(`${a.url}/#files?producer=p1&filename=r.pdf`, { viewport: { width: 390, height: 660 } });
  await lists(page, ids.slice(0, 50));
  await shows(panel(page, 'Summary'), 'refuses fragments');
  const { y, height } = await page.locator('tbody tr').first().boundingBox();
  expect(y + height).toBeLessThan(660);
  await follow(page, 'Next page');
  await lists(page, ids.slice(50));
  expect(await link(page, 'Next page').count()).toBe(0);
});

test('a search keeps what is typed, and finds a name however its accent or its end was typed', async () => {
  const [mac, other] = ['Re\u0301sume\u0301 1.pdf', 'R\u00e9sum\u00e9 2.pdf'];
  for (const name of [mac, other, 'else']) await store(a, name);
  const page = await open(`${a.url}/#files`);
  const box = page.getByRole('searchbox', { name: 'Search' });
  // Each key comes just as the pause after the last one ends.
  await box.pressSequentially('no such x', { delay: 250 });
  await box.pressSequentially(' file at all');
  await eventually(() => page.url()).toContain('q=no+such+x+file+at+all');
  expect(await box.inputValue()).toBe('no such x file at all');
  for (const typed of ['r\u00e9sum\u00e9 ', ' RE\u0301SUME\u0301']) {
    await shows(page, 'No file matches');
    await box.fill(typed);
    await lists(page, [other, mac]);
    await shows(page, 'Only names are searched, since this node has no search index');
    await box.fill('nothing');
  }
});

test('another view never shows the result or the error of the last', async () => {
  await store(a, 'found');
  const page = await open(`${a.url}/#files?q=found`);
  await lists(page, ['found']);
  const isFresh = async (change, path) => {
    const held = stall(a, path);
    await change();
    await held.reached;
    await shows(panel(page, 'Files'), 'Loading…');
    expect(await page.locator('table, [role=alert]').count()).toBe(0);
    held.release();
  };
  await isFresh(() => page.getByLabel('Receiving').check(), '/files');
  await visit(page, `${a.url}/#files?view=latest&cursor=wrong`);
  await shows(page.getByRole('alert'), 'The cursor is not one that this route gave out');
  await isFresh(() => page.getByLabel('Folders').check(), '/tree/');
  await lists(page, ['p1']);
});

test('the progress of an unfinished file moves', async () => {
  const file = new Sample({ sizes: [9, 9, 9, 9] });
  await a.ingest([file.part(1)]);
  const page = await open(`${a.url}/#files`);
  await page.getByLabel('Receiving (1)').check();
  await shows(page, '1 of 4');
  await a.ingest([file.part(2, 3)]);
  await shows(page, '3 of 4');
});

test('a deletion says which version it is, a stray Enter does not confirm it, and it can be undone', async () => {
  const versions = [];
  for (const i of [1, 2, 3]) versions.push(await store(a, 'doc', `v${i}`, { timestamp: 1e12 + i }));
  const page = await open(`${a.url}/#files?producer=p1&filename=doc`);
  const middle = button(row(page, 'Files', versions[1].id), 'Delete doc');
  await middle.press('Enter');
  for (const text of ['This is version 2 of 3. The others stay.', versions[1].id]) await shows(dialog(page), text);
  await page.keyboard.press('Enter');
  await page.locator('dialog').waitFor({ state: 'detached' });
  expect(await middle.evaluate((element) => element === document.activeElement)).toBe(true);
  expect((await a.info(versions[1].id)).state).toBe('complete');

  await page.keyboard.press('Enter');
  await button(page, 'Delete this version').waitFor();
  for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
  await lists(
    page,
    [versions[2], versions[0]].map(({ id }) => expect.stringContaining(id)),
  );
  await eventually(() => focused(page)).toBe('Files');
  expect((await b.info(versions[1].id)).state).toBe('deleted');
  await button(page, 'Undo').click();
  await lists(
    page,
    versions.toReversed().map(({ sha256 }) => expect.stringContaining(sha256)),
  );

  await follow(page, 'p1');
  await button(page, 'Delete doc').click();
  await shows(dialog(page), 'version 3 of 3, the newest. The name will then stand for');
  await button(page, 'Delete all 3 versions').click();
  await shows(page, 'No file is in this folder');
});

test('the trash has what can be restored anywhere in the mesh, and restores or purges it', async () => {
  // Only the peer keeps these.
  await a.configure({ trashMs: 0 });
  const files = {};
  for (const name of ['d/1', 'd/2', 'one', 'purged', 'for good']) files[name] = await store(a, name);
  for (const [name, { id }] of Object.entries(files)) await clientOf(a).delete(id, { purge: name === 'purged' });
  const page = await open(`${a.url}/#trash`);
  const has = (...names) =>
    lists(
      page,
      names.map((name) => expect.stringMatching(`^${name}Version of`)),
    );
  await has('for good', 'one', 'd/2', 'd/1');
  await button(page, 'Restore one').click();
  await has('for good', 'd/2', 'd/1');
  await button(page, 'Purge for good').click();
  await button(page, 'Purge it').click();
  await has('d/2', 'd/1');
  await page.getByLabel('Name contains').fill('d/');
  await button(page, 'Restore all that match').click();
  await button(page, 'Restore 2 files').click();
  await shows(page, 'No file in the trash matches');
  expect((await b.files()).map(({ filename }) => filename).sort()).toEqual(['d/1', 'd/2', 'one']);
});

test('a run is shared and downloaded only while it is complete, and leads to the trash if not', async () => {
  const { stored } = await makeRun(a, 'run 7', { 'd/x': 'x', DONE: '' });
  const expected = { 'run 7/d/x': 'x', 'run 7/DONE': '' };
  const page = await open(`${a.url}/#runs`);
  await shows(row(page, 'Runs', 'run 7'), 'Complete');
  await follow(page, 'run 7');
  await lists(page, ['DONE Marker', 'd/x ']);
  await button(page, 'Download run 7').click();
  expect(unpack(readFileSync((await download(page, link(page, 'Download the ZIP file'))).path))).toEqual(expected);
  await button(page, 'Share run 7').click();
  await button(page, 'Make the link').click();
  const guest = await open(await page.getByLabel('Link', { exact: true }).inputValue());
  expect(unpack(readFileSync((await download(guest, link(guest, 'Download all as a ZIP file'))).path))).toEqual(
    expected,
  );

  await clientOf(a).delete(stored['d/x'].id);
  await page.reload();
  await shows(page, '1 file deleted: d/x');
  expect(await button(page, 'Download run 7').count()).toBe(0);
  await follow(page, 'Look in the trash');
  await button(page, 'Restore run 7/d/x').click();
  await shows(page, 'Restored run 7/d/x.');
  await goTo(page, 'Runs');
  await shows(row(page, 'Runs', 'run 7'), /^Complete/);
});
