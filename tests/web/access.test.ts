import { readFileSync } from 'node:fs';
import { beforeEach, expect, test } from 'vitest';
import { clientOf, put, secretOf, secure, token } from '../access/support.ts';
import { useNodes } from '../support/in-process.ts';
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
  signIn,
  useBrowser,
  visit,
} from './browser.ts';

const [a] = useNodes('a');
const open = useBrowser();
beforeEach(() => secure([a], { access: { readTokens: ['read-secret'] } }));

const pagesOf = (page) => page.getByRole('navigation', { name: 'Console' }).getByRole('link').allTextContents();

test('a shared address asks for a token, refuses a wrong one, then shows its file; signing out ends that', async () => {
  await put(a, 'd/kept');
  const page = await open(`${a.url}/#files?producer=p1&filename=d/kept`);
  for (const [typed, reply] of [
    ['wrong', 'The token is not valid.'],
    ['é', 'has no spaces and no accents'],
  ]) {
    await page.getByLabel('Key or token').fill(typed);
    await page.keyboard.press('Enter');
    await shows(page.getByRole('alert'), reply);
  }
  await signIn(page, ` ${token} `);
  expect(readFileSync((await download(page, link(page, 'Download d/kept'))).path, 'utf8')).toBe('d/kept');
  expect(await page.evaluate(() => [document.cookie, localStorage.length, sessionStorage.length])).toEqual(['', 0, 0]);
  await button(page, 'Sign out').click();
  await button(page, 'Sign in').waitFor();
  expect(await page.context().cookies()).toEqual([]);
  const { rows } = await clientOf(a).audit({ action: 'denied' });
  expect(rows.map(({ detail }) => detail)).toContain('POST /session: the token is not valid');
  expect(rows.filter(({ detail }) => detail.startsWith('GET /session'))).toEqual([]);
});

test('a key that is revoked meanwhile leads to the sign-in, with the cause', async () => {
  const page = await signIn(await open(a.url), await secretOf(a, 'lab', ['read']));
  await shows(page, 'No files yet');
  await clientOf(a).revokeKey('lab');
  await shows(page.getByRole('alert'), 'You were signed out: the key lab is revoked.');
  await signIn(page, token);
});

test('it offers only what the key may do', async () => {
  await put(a, 'kept');
  await put(a, 'theirs', 'p2');
  await clientOf(a).delete((await put(a, 'gone')).id);
  await clientOf(a).startTask({ type: 'scrub' });
  const reader = await signIn(await open(`${a.url}/#files?producer=p1`), 'read-secret');
  const offers = () => reader.getByRole('main').locator('button, .button').allTextContents();
  await lists(reader, ['kept']);
  expect(await offers()).toEqual(['Download this folder', 'Download', 'Share']);
  expect(await pagesOf(reader)).toEqual(['Overview', 'Files', 'Runs', 'Trash', 'Usage', 'Tasks', 'Events']);
  for (const [title, text] of [
    ['Trash', 'gone'],
    ['Tasks', 'scrub'],
  ]) {
    await goTo(reader, title);
    await shows(panel(reader, title), text);
    expect(await offers()).toEqual([]);
  }
  await visit(reader, `${a.url}/#keys`);
  await shows(reader, 'This key has no right to this page');

  const lab = await signIn(await open(a.url), await secretOf(a, 'lab', ['read', 'admin'], { producers: ['p1'] }));
  for (const title of await pagesOf(lab)) {
    await goTo(lab, title);
    await lab.locator('.panel').first().waitFor();
    await lab.getByText('Loading…').first().waitFor({ state: 'detached' });
    expect([title, await lab.getByRole('alert').count(), await lab.getByText('p2').count()]).toEqual([title, 0, 0]);
  }
  await goTo(lab, 'Tasks');
  await button(lab, 'Start a task').click();
  await eventually(() => lab.getByLabel('Type').locator('option').allTextContents()).toEqual(['scrub', 'export']);
  expect((await clientOf(a).audit({ key: 'lab', action: 'denied' })).rows).toEqual([]);

  await secure([a], { noDelete: true });
  const operator = await signIn(await open(`${a.url}/#files?producer=p1`), token);
  await lists(operator, ['kept']);
  expect(await button(operator, 'Delete kept').count()).toBe(0);
});

test('a key is made and revoked on its page, and the audit has what it did, the latest first', async () => {
  const [{ id }] = [await put(a, 'one'), await put(a, 'two', 'p2')];
  const page = await signIn(await open(`${a.url}/#keys`), token);
  await button(page, 'New key').click();
  await page.getByLabel(/^Name/).fill('lab');
  await page.getByLabel('p1').check();
  await page.getByLabel(/^Ends/).fill('soon');
  await button(page, 'Make the key').click();
  await shows(dialog(page), 'must be a duration such as 90d');
  await page.getByLabel(/^Ends/).fill('90d ');
  await button(page, 'Make the key').click();
  const client = clientOf(a, await page.getByLabel('Secret').inputValue());
  expect(await client.session()).toMatchObject({ can: ['read'], producers: ['p1'], expiresAt: expect.any(String) });
  await client.share({ file: id });
  await (await client.content(id)).toArray();
  await page.keyboard.press('Escape');
  await button(page, 'Revoke lab').click();
  await button(page, 'Revoke it').click();
  await shows(row(page, 'Keys', 'lab'), 'revoked');
  await follow(page, 'lab');
  await shows(row(page, 'Audit', 'Link'), 'one');
  expect(await page.locator('td .badge').allTextContents()).toEqual(['Download', 'Link']);
  await page.getByLabel('Action', { exact: true }).selectOption('Deletion');
  await shows(page, 'Nothing like that');
});

test("a file's link opens it without a sign-in", async () => {
  await put(a, 'd/x.txt');
  const page = await signIn(await open(`${a.url}/#files?producer=p1&folder=d/`), 'read-secret');
  await button(page, 'Share d/x.txt').click();
  await page.getByLabel('It works for').selectOption('A day');
  await button(page, 'Make the link').click();
  await button(page, 'Copy').click();
  await button(page, 'Copied').waitFor();
  expect(await (await fetch(await page.getByLabel('Link', { exact: true }).inputValue())).text()).toBe('d/x.txt');
});
