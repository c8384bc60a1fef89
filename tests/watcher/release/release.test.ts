import {
  appendFileSync,
  closeSync,
  openSync,
  readFileSync,
  renameSync,
  utimesSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { expect } from 'vitest';
import { databases, hasManifest, onlyManifest, testWithNodes } from '../site.ts';

const test = testWithNodes(1);

function writeDated(path, text) {
  writeFileSync(path, text);
  utimesSync(path, 1e9, 1e9);
}

const changes = [
  { how: 'appended to', result: 'old bytes and more', change: (path) => appendFileSync(path, ' and more') },
  {
    how: 'rewritten with the same size and mtime',
    result: 'new bytes',
    change: (path) => writeDated(path, 'new bytes'),
  },
  {
    how: 'replaced by a rename',
    result: 'new bytes',
    change(path, site) {
      writeDated(`${site.folder}.other`, 'new bytes');
      renameSync(`${site.folder}.other`, path);
    },
  },
];

const moments = [
  { when: 'as its receipt arrives', matches: hasManifest, pathIn: (site) => site.path('f') },
  { when: 'just before the unlink', matches: onlyManifest, pathIn: (site) => site.held[0] },
];

for (const { how, result, change } of changes) {
  for (const { when, matches, pathIn } of moments) {
    test(`case 4: a source ${how} ${when} is stored again`, async ({ site }) => {
      writeDated(site.path('f'), 'old bytes');
      const tap = await site.tap();
      const changed = tap.beforeReply(matches, () => change(pathIn(site), site));
      site.watch({ nodes: tap.url });
      await changed;
      await site.drained();
      expect(await site.stored()).toEqual([
        ['f', 'old bytes'],
        ['f', result],
      ]);
    });
  }
}

test('an original stays held until its hold is over, and its folder stays for good', async ({ site }) => {
  site.drop('sub/f', 'bytes');
  const watcher = site.watch({ hold: '1h' });
  expect(await site.reports(({ held }) => held === 1)).toMatchObject({ safeToWipe: 'no', stuck: 0 });
  expect(site.sources).toEqual([]);
  expect(site.held.map((path) => readFileSync(path, 'utf8'))).toEqual(['bytes']);
  await watcher.stop();

  site.watch({ hold: '1s' });
  await site.reports(({ safeToWipe }) => safeToWipe === 'yes');
  expect(site.held).toEqual([]);
  expect(await site.stored()).toEqual([['sub/f', 'bytes']]);
  writeFileSync(site.path('sub/next'), '');
});

test('a held original that is open for writing is not unlinked', async ({ site }) => {
  site.drop('f', 'old');
  const tap = await site.tap();
  const opened = tap.beforeReply(hasManifest, () => openSync(site.path('f'), 'a'));
  site.watch({ nodes: tap.url });
  const fd = await opened;
  await site.reportsProblem('f', 'waiting', /open for writing/);
  writeSync(fd, ' and new');
  closeSync(fd);
  await site.drained();
  expect((await site.stored()).at(-1)).toEqual(['f', 'old and new']);
});

test('a node wiped during the hold gets the file again before the original goes', async ({ site }) => {
  await site.ownMesh(databases(1));
  site.drop('f', 'abcdefghij');
  expect(await site.once({ hold: '1h', 'fragment-size': 3 })).toBe(0);
  const [{ id }] = await site.files();
  await site.node.withStore((db) => db.dropDatabase());
  expect(await site.files()).toEqual([]);

  expect(await site.once()).toBe(0);
  expect(site.held).toEqual([]);
  expect((await site.node.content(id)).toString()).toBe('abcdefghij');
});

test('a file deleted during the hold stays deleted, and its original goes', async ({ site }) => {
  site.drop('f', 'bytes');
  await site.once({ hold: '1h' });
  expect(site.held).toHaveLength(1);
  await site.node.delete((await site.files())[0].id);
  expect(await site.once()).toBe(0);
  expect([site.held, site.sources, await site.files()]).toEqual([[], [], []]);
});

for (const status of [502, 410]) {
  test(`a gateway's ${status} is no fresh receipt: the original stays held, and --once fails`, async ({ site }) => {
    site.drop('f', 'bytes');
    const tap = await site.tap();
    tap.onBatch = (parts, forward) => (parts.some(onlyManifest) ? { status, body: 'Gone' } : forward());
    expect(await site.once({ nodes: tap.url })).toBe(1);
    expect(site.held).toHaveLength(1);
  });
}
