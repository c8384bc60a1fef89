import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { dropFile, tempFolder } from '../support/files.ts';
import { stall, useNodes } from '../support/in-process.ts';
import { Sample } from '../support/sample.ts';
import { dragIn, panel, row, shows, useBrowser } from './browser.ts';

const [a, b] = useNodes('a', 'b');
const open = useBrowser();
const root = tempFolder();
afterAll(() => rmSync(root, { recursive: true }));

const firstCells = (page) => panel(page, 'Files').locator('td:first-child').allTextContents();
const lists = (page, cells) => expect.poll(() => firstCells(page), { timeout: 20_000 }).toEqual(cells);

test('files can be paged and searched, and a name leads to its versions, newest first', async () => {
  const [old, young] = [1e12, 2e12].map((timestamp) => new Sample({ filename: 'Report+1.pdf', timestamp }));
  await a.store(young);
  await a.store(old);
  await a.store(Sample.many(25));
  const page = await open(a.url);
  await page.getByRole('link', { name: 'Older' }).click();
  await lists(page, ['Report+1.pdf', 'Report+1.pdf']);
  await page.getByRole('searchbox').fill('nothing like it');
  await shows(page, 'No file matches');
  await shows(page, 'Only names are searched, since this node has no search index');
  await page.getByRole('searchbox').fill('report+');
  await page.getByRole('link', { name: 'Report+1.pdf', exact: true }).first().click();
  await lists(page, [expect.stringContaining(young.sha256), expect.stringContaining(old.sha256)]);
  await page.goBack();
  await lists(page, ['Report+1.pdf', 'Report+1.pdf']);
});

test('the progress of an unfinished file moves', async () => {
  const file = new Sample({ sizes: [9, 9, 9, 9] });
  await a.ingest([file.part(1)]);
  const page = await open(a.url);
  await page.getByLabel('Receiving (1)').check();
  await shows(page, '1 of 4');
  await a.ingest([file.part(2, 3)]);
  await shows(page, '3 of 4');
});

test('a deletion needs a confirmation, which a stray Enter does not give', async () => {
  const file = new Sample({ filename: 'doomed' });
  await a.store(file, 2);
  const page = await open(a.url);
  await page.getByRole('button', { name: 'Delete doomed' }).press('Enter');
  await page.getByRole('dialog').waitFor();
  await page.keyboard.press('Enter');
  await page.locator('dialog').waitFor({ state: 'detached' });
  expect(a.calls).not.toContain(`/files/${file.id}`);

  for (const key of ['Enter', 'Tab', 'Enter']) await page.keyboard.press(key);
  await shows(page, 'Deleted doomed.');
  await shows(page, 'No files yet');
  expect((await b.info(file.id)).state).toBe('deleted');
});

test("a refused deletion shows the node's reason", async () => {
  await a.configure({ noDelete: true });
  await a.store(new Sample());
  const page = await open(a.url);
  await page.getByRole('button', { name: 'Delete' }).click();
  await page.getByRole('button', { name: 'Delete it' }).click();
  await shows(page.getByRole('alert'), '--no-delete');
});

test('a dropped folder is stored with its paths, and counts as stored only once it has its copies', async () => {
  const sources = { 'run 1/deep/é&?#.bin': randomBytes(2_500_000), 'run 1/empty': Buffer.alloc(0) };
  for (const [filename, bytes] of Object.entries(sources)) dropFile(join(root, 'from'), filename, bytes);
  const page = await open(a.url);
  await page.getByLabel('Upload as').fill('front desk');
  const copying = stall(b, '/sync-receive');
  await dragIn(page, [join(root, 'from/run 1')]);
  await copying.reached;
  await shows(page, '0 files stored, 2 to go');
  await page.getByRole('progressbar', { name: 'run 1/deep' }).waitFor();
  copying.release();
  await shows(page, '2 files stored');
  await shows(row(page, 'Files', 'é&?#.bin'), 'a b');
  const files = await b.files({ producer: 'front desk' });
  expect(files.map(({ filename }) => filename).sort()).toEqual(Object.keys(sources));
  for (const { id, filename } of files) expect((await b.content(id)).equals(sources[filename])).toBe(true);
});

test('a file picked from the keyboard that fails says why, and a retry makes no second version', async () => {
  const page = await open(a.url);
  b.down = true;
  await page.getByLabel('Upload as').press('Tab');
  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), page.keyboard.press('Space')]);
  await chooser.setFiles({ name: 'note.txt', mimeType: 'text/plain', buffer: Buffer.from('hello') });
  await shows(page, '0 files stored, 1 failed');
  await shows(panel(page, 'Files').getByRole('listitem'), /1 of 2/);
  b.down = false;
  await page.getByRole('button', { name: 'Retry' }).click();
  await shows(page, '1 file stored');
  expect(await a.files()).toMatchObject([{ producer: 'console', filename: 'note.txt', size: 5 }]);
});

test('a large upload that the node refuses early shows the reason', async () => {
  await a.configure({ minFreeBytes: Number.MAX_SAFE_INTEGER });
  const page = await open(a.url);
  await dragIn(page, [dropFile(join(root, 'from'), 'large', Buffer.alloc(150_000_000))]);
  await shows(page, '1 failed');
  expect(await panel(page, 'Files').getByRole('listitem').textContent()).toMatch(/node a has less than/);
});

test('cancelled uploads are listed as failed, also those that had not begun', async () => {
  const page = await open(a.url);
  const held = stall(a, '/files');
  await dragIn(
    page,
    ['1', '2', '3'].map((name) => dropFile(join(root, 'from'), name, name)),
  );
  await shows(page, '3 to go');
  await page.getByRole('button', { name: 'Cancel' }).click();
  await shows(page, '0 files stored, 3 failed');
  a.down = true;
  held.release();
});

test('a read token is told that it cannot delete or upload, and the full token can', async () => {
  await a.store(new Sample({ filename: 'kept' }));
  await a.configure({ access: { token: 'full-secret', readTokens: ['read-secret'] } });
  const reader = await open(a.url, { httpCredentials: { username: '', password: 'read-secret' } });
  await shows(reader, 'Uploading needs the full token');
  await reader.getByRole('button', { name: 'Delete kept' }).click();
  await shows(reader.getByRole('alert'), 'This token may only read');
  expect(await reader.getByRole('button', { name: 'Delete it' }).isDisabled()).toBe(true);

  const operator = await open(a.url, { httpCredentials: { username: 'me', password: 'full-secret' } });
  await operator.getByRole('button', { name: 'Delete kept' }).click();
  await operator.getByRole('button', { name: 'Delete it' }).click();
  await shows(operator, 'Deleted kept.');
});
