import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { clientOf } from '../access/support.ts';
import { store, useS3 } from '../names/support.ts';
import { makeRun } from '../runs/support.ts';
import { useNodes } from '../support/in-process.ts';
import { useBrowser } from './browser.ts';

const [a] = useNodes('a');
useS3(a);
const open = useBrowser();
const name = '<img src=x> #1.html';
const content = '<title>inert</title><script>document.title = "ran"</script>';

test("the tree and a run's link lead to a stored page, which is saved and not shown", async () => {
  const { id } = await makeRun(a, 'r', { [`d/${name}`]: content, DONE: '' });
  for (const url of [`${a.url}/tree/p1/r/`, (await clientOf(a).share({ run: id })).url]) {
    const page = await open(url);
    await page.getByRole('link', { name: 'd/' }).click();
    const [download] = await Promise.all([page.waitForEvent('download'), page.getByRole('link', { name }).click()]);
    expect([readFileSync(await download.path(), 'utf8'), await page.title()]).toEqual([
      content,
      expect.stringMatching(/r\/d\/$/),
    ]);
  }
});

test('one that S3 is told to show runs no script, and has an origin of its own', async () => {
  await store(a, 'x', content);
  const page = await open(`${a.s3Url}/p1/x?response-content-type=text/html`);
  expect([await page.title(), await page.evaluate('origin')]).toEqual(['inert', 'null']);
});
