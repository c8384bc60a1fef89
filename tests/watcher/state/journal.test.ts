import { appendFileSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { Journal } from '../../../watcher/state/journal.ts';
import { StateFolder } from '../../../watcher/state/state-folder.ts';
import { tempFolder } from '../../support/files.ts';

async function freshHome() {
  const home = new StateFolder(tempFolder(), 'p1');
  await home.establish();
  onTestFinished(() => {
    home.close();
    rmSync(home.root, { recursive: true });
  });
  return { path: join(home.path, 'state.jsonl'), open: () => new Journal(home, pino({ level: 'silent' })) };
}

test("the watcher's state is rewritten once it is mostly history, and keeps what is live", async () => {
  const { path, open } = await freshHome();
  const journal = open();
  const keys = Array.from({ length: 5000 }, (_, i) => `drop:${i}`);
  for (const key of keys) journal.set(key, { key });
  await journal.sync();
  for (const key of keys.slice(1)) journal.delete(key);
  expect(await journal.sync()).toBe(true);
  expect(readFileSync(path, 'utf8').trim().split('\n')).toHaveLength(2);
  expect([...open().values]).toEqual([['drop:0', { key: 'drop:0' }]]);
});

test('a torn line costs neither the lines before it nor those after', async () => {
  const { path, open } = await freshHome();
  const first = open();
  first.set('before', 1);
  await first.sync();
  appendFileSync(path, '["torn",{"half');
  const second = open();
  second.set('after', 2);
  await second.sync();
  expect(Object.fromEntries(open().values)).toEqual({ before: 1, after: 2 });
});
