import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { runDropmesh } from '../support/process.ts';

const flagsIn = (text, pattern) => [...new Set(text.match(pattern))].sort();

test('the configuration page has every flag of every command, and no other', async () => {
  const commands = (await runDropmesh(['--help'])).output.match(/(?<=^ {2})\w+/gm);
  const helps = await Promise.all(commands.map(async (name) => (await runDropmesh([name, '--help'])).output));
  const rows = readFileSync('docs/configuration.md', 'utf8').match(/^\| `[^|]*/gm);
  expect(flagsIn(rows.join(), /--[a-z-]+/g)).toEqual(flagsIn(helps.join('\n'), /(?<=^ {2}(-\w, )?)--[a-z-]+/gm));
});
