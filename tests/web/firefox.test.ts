import { test } from 'vitest';
import { secure, token } from '../access/support.ts';
import { useNodes } from '../support/in-process.ts';
import { useBrowser } from './browser.ts';
import { tour } from './tour.ts';

const [a] = useNodes('a');
const open = useBrowser('firefox');

test('the console works in Firefox', async () => {
  await secure([a]);
  await tour(await open(`${a.url}/`), token);
});
