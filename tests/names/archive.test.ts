import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { folded, portablePaths } from '../../shared/disk/portable-names.ts';
import { apiOf, clientOf, secretOf, secure } from '../access/support.ts';
import { workFolder } from '../cli/support.ts';
import { makeRun } from '../runs/support.ts';
import { refusal, useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { unpack } from '../support/zip.ts';
import { oddNames, store } from './support.ts';

const [a, b] = useNodes('a', 'b');
const archive = async (query, client = clientOf(a)) => unpack(await buffer(await client.archive(query)));

test("a folder's archive has the newest version of each name in the mesh, with its time", async () => {
  const large = randomBytes(9_000_001);
  await store(a, 'x/d/one', 'new', { timestamp: 2e12, mtime: 1e12 });
  await store(a, 'x/d/one', 'old', { timestamp: 1e12 });
  await store(b, 'x/d/deep/large', large, { copies: 1 });
  await store(a, 'x/d/empty', '', { mtime: -5000 });
  await store(a, 'x/d2/other');
  await clientOf(a).delete((await store(a, 'x/d/deleted')).id);
  const files = await archive({ producer: 'p1', folder: 'x/d' });
  expect(files).toEqual({ 'd/one': 'new', 'd/empty': '', 'd/deep/large': large.toString('latin1') });
  expect(statSync(join(files.folder, 'd/one')).mtimeMs).toBe(1e12);
  expect(await a.json('/archive?producer=p1&summary=true')).toEqual({
    name: 'p1.zip',
    files: 4,
    size: 9_000_014,
    renamed: 0,
  });
  const { rows } = await clientOf(a).audit({ action: 'get' });
  expect(rows.map(({ detail }) => detail)).toEqual(Array(3).fill('archive'));
});

test('no name leaves the folder or takes the place of another, on any system', async () => {
  const names = [
    ...oddNames,
    '../up',
    'a/../../up',
    '/root',
    'a//b',
    'end/',
    'CON',
    'x.',
    'X',
    'x',
    'both',
    'both/in',
    'é'.repeat(200),
  ];
  for (const name of names) await store(a, name, Buffer.from(name).toString('hex'));
  const { 'RENAMED.txt': renamed, ...files } = await archive({ producer: 'p1' });
  expect(Object.values(files).sort()).toEqual(names.map((name) => Buffer.from(name).toString('hex')).sort());
  expect(Object.keys(files)).toEqual(
    expect.arrayContaining(['p1/_CON', 'p1/x%2E', 'p1/.%2E/up', 'p1/both/in', 'p1/a b+c.txt']),
  );
  expect(renamed).toContain('"p1/back\\\\slash:colon" is here as "p1/back%5Cslash%3Acolon"');
});

test('whatever the names, their portable paths are apart, and those that need no change have none', () => {
  const part = fc.constantFrom(
    'a',
    'A',
    'a:',
    'a%3A',
    '',
    '.',
    '..',
    'con',
    '_con',
    'é',
    'e\u0301',
    'é'.repeat(200),
    'plain',
  );
  const path = fc
    .array(part, { minLength: 1, maxLength: 3 })
    .map((parts) => parts.join('/'))
    .filter((name) => !/(^|\/)$/.test(name));
  fc.assert(
    fc.property(fc.uniqueArray(path, { maxLength: 30 }), (names) => {
      const places = portablePaths([...names, 'only/one']);
      const keys = [...places.values()].map(folded);
      expect(new Set(keys).size).toBe(names.length + 1);
      expect(keys.filter((key) => keys.some((other) => other.startsWith(`${key}/`)))).toEqual([]);
      for (const one of [...places.values()].flatMap((place) => place.split('/'))) {
        expect(one).not.toMatch(/^$|^con$|:|\.$/);
        expect(Buffer.byteLength(one)).toBeLessThanOrEqual(255);
      }
      expect(places.get('only/one')).toBe('only/one');
    }),
  );
});

test("a run's archive is exactly that run, also through its link, and only while it is complete", async () => {
  await secure([a, b]);
  const run = await makeRun(a, 'm/r', { 'd/x': 'x', DONE: '' }, { folders: ['none'], token: 'the-full-token' });
  await store(a, 'm/r/d/x', 'later');
  const expected = { 'r/d/x': 'x', 'r/DONE': '', 'r/none': null };
  expect(await archive({ run: run.id })).toEqual(expected);
  const { url } = await clientOf(a).share({ run: run.id });
  expect(unpack(Buffer.from(await (await fetch(`${url}?zip`)).arrayBuffer()))).toEqual(expected);
  expect(await (await fetch(url)).text()).not.toContain('?zip');
  await clientOf(a).delete(run.stored['d/x'].id);
  await expect(archive({ run: run.id })).rejects.toThrow('the run is incomplete: 1 file deleted: d/x');
  await clientOf(a).restore(run.stored['d/x'].id);
  expect(await archive({ run: run.id })).toEqual(expected);
});

test('an archive may have more entries than the first ZIP format can count', async () => {
  const folders = Array.from({ length: 2 ** 16 }, (_, i) => `f${i}`);
  const { id } = await makeRun(a, 'r', { DONE: '' }, { folders });
  const path = join(workFolder(), 'r.zip');
  await writeFile(path, await clientOf(a).archive({ run: id }));
  expect(execFileSync('unzip', ['-Zt', path], { encoding: 'utf8' })).toMatch(/^65538 files/);
});

test.each([5, 3_000_000])('a file of %i bytes that cannot be read breaks the download', async (size) => {
  await store(a, 'a');
  await flipStoredBit(a.db, (await store(a, 'b', randomBytes(size), { copies: 1 })).id);
  b.down = true;
  await a.configure({ peers: [] });
  a.context.log.level = 'silent';
  await expect(archive({ producer: 'p1' })).rejects.toMatchObject({
    code: expect.stringMatching(/incomplete|unreachable/),
  });
});

test("a key gets its scope's files, and bad requests name their cause", async () => {
  await secure([a, b]);
  for (const name of ['own/x', 'other/x']) await store(a, name);
  const run = await makeRun(a, 'r', { DONE: '' }, { token: 'the-full-token' });
  const secret = await secretOf(a, 'k', ['read'], { prefix: 'own/' });
  expect(await archive({ producer: 'p1' }, clientOf(a, secret))).toEqual({ 'p1/own/x': 'own/x' });
  const refused = (query) => refusal(apiOf(a, secret).request(`/archive?${query}`));
  for (const query of ['producer=p1&folder=other', 'producer=p2', `run=${run.id}`])
    expect(await refused(query)).toEqual([404, 'not_found']);
  for (const query of ['', 'folder=x', `producer=p1&run=${run.id}`])
    expect(await refused(query)).toEqual([400, 'bad_request']);
  expect((await clientOf(a, secret).versions({ producer: 'p1', filename: 'other/x' })).files).toEqual([]);
  expect((await apiOf(a, secret).json('/tree/?producer=p1')).folders).toEqual(['own']);
});
