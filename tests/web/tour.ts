import { expect } from 'vitest';
import { button, dialog, follow, goTo, link, lists, row, shows, signIn } from './browser.ts';

/** A day's work in the console: sign in, upload, search, fetch, share, delete, restore, and sign out. */
export async function tour(page, token) {
  const fetched = (url) => page.evaluate(async (url) => (await fetch(url)).text(), url);
  await signIn(page, token);
  await goTo(page, 'Files');
  await page.getByLabel('Producer').fill('tour');
  await shows(page, 'tour/');
  await page
    .getByLabel('Upload files')
    .setInputFiles({ name: 'é #1.txt', mimeType: 'text/plain', buffer: Buffer.from('its text') });
  await shows(page, '1 file stored');
  await follow(page, 'tour');
  await lists(page, ['é #1.txt']);
  expect(await fetched(await link(page, 'Download é #1.txt').getAttribute('href'))).toBe('its text');
  await button(page, 'Download this folder').click();
  expect(await fetched(await link(page, 'Download the ZIP file').getAttribute('href'))).toMatch(/^PK.*its text/s);
  await button(dialog(page), 'Close').click();
  await button(page, 'Share é #1.txt').click();
  await button(page, 'Make the link').click();
  const url = await page.getByLabel('Link', { exact: true }).inputValue();
  await page.keyboard.press('Escape');
  await page.getByRole('searchbox', { name: 'Search' }).pressSequentially('#1 ');
  await shows(page, 'Only names are searched');
  await button(page, 'Delete é #1.txt').click();
  await button(page, 'Delete it').click();
  await shows(page, 'Deleted é #1.txt.');
  await goTo(page, 'Trash');
  await button(page, 'Restore é #1.txt').click();
  await shows(page, 'Restored é #1.txt.');
  await goTo(page, 'Usage');
  await shows(row(page, 'By producer', 'tour'), '8 B');
  await goTo(page, 'Audit');
  await shows(row(page, 'Audit', 'Restore'), '(full)');
  await goTo(page, 'Overview');
  await page.locator('canvas').waitFor();
  await button(page, 'Sign out').click();
  await button(page, 'Sign in').waitFor();
  expect(await fetched(url)).toBe('its text');
}
