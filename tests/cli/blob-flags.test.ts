import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { blobFlags, blobSettingsOf } from '../../cli/flags/blobs.ts';
import { defineCommand } from '../../cli/flags/command.ts';
import { tempFolder } from '../support/files.ts';
import { runDropmesh } from '../support/process.ts';

const hex = 'a1'.repeat(32);

function settingsOf(...args) {
  return defineCommand({ usage: '', about: '', flags: blobFlags, run: async (values) => blobSettingsOf(values) })(args);
}

function keyFile(content, folder = tempFolder()) {
  writeFileSync(join(folder, 'blob.key'), content);
  return join(folder, 'blob.key');
}

test.each([
  ['MongoDB', 'mongo'],
  ['\uFEFF /mnt//blobs/ \r', '/mnt/blobs'],
  ["/mnt/Ann's disk #2", "/mnt/Ann's disk #2"],
  ['./mongo', resolve('mongo')],
  ['~/blobs', join(homedir(), 'blobs')],
  ['S3://archive//a/', 's3://archive/a'],
  ['s3://archive/?profile=cold', 's3://archive?profile=cold'],
])('the target %j is %s', async (text, target) => {
  expect(await settingsOf('--blobs', text)).toMatchObject({ target });
});

test.each([
  ['quotes', ['"s3://archive/a"', "'/mnt/blobs'", '“/mnt/blobs”', 's3://archive/a"']],
  ['no shell has replaced', ['$HOME/blobs', '%APPDATA%\\blobs', '~ann/blobs']],
  ['invisible', ['/mnt/a\n/mnt/b']],
  ['one place', ['/mnt/blobs # the new disk', 's3://one/a,s3://two/a']],
  ['s3://BUCKET/PREFIX', [' ', 's3', 's3:/archive', 's3//archive', ':s3:archive/a', 'https://s3.example.org/archive']],
])('a target is refused with "%s"', async (cause, texts) => {
  for (const text of texts) await expect(settingsOf('--cold-blobs', text), text).rejects.toThrow(cause);
});

test('the cold tier needs a place of its own, however that is spelled', async () => {
  await expect(settingsOf('--blobs', 'b', '--cold-blobs', './b/')).rejects.toThrow('not that of --blobs');
  await expect(settingsOf('--cold-after', '9d')).rejects.toThrow('needs --cold-blobs');
});

test('a key is read as editors save it, and from its path as people type it', async () => {
  const home = tempFolder();
  const path = keyFile(`\uFEFF${hex.toUpperCase()} \r\n`, home);
  vi.stubEnv('HOME', home);
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const text of [`${path} \r`, relative('.', path), '~/blob.key'])
    expect((await settingsOf('--blob-key', text)).key.toString('hex')).toBe(hex);
});

test('a key in another form, or in the place of its file, is refused and not repeated', async () => {
  const files = ['', hex.slice(1), `"${hex}"`, Buffer.from(hex, 'utf16le')].map((content) => keyFile(content));
  for (const text of [...files, hex, `"${hex}"`]) {
    const { message } = await settingsOf('--blob-key', text).catch((error) => error);
    expect(message).toMatch(files.includes(text) ? /64 hex digits/ : /must name a file/);
    expect(message).not.toContain(hex.slice(1));
  }
});

test('up refuses a drop folder that holds the key, or the blobs by way of a link', async () => {
  const [dir, drop, link] = ['data', 'drop', 'link'].map((name) => join(tempFolder(), name));
  mkdirSync(drop);
  symlinkSync(drop, link);
  for (const flag of [`--blob-key=${keyFile(hex, drop)}`, `--blobs=${join(link, 'new', 'blobs')}`]) {
    const { code, output } = await runDropmesh(['up', '--dir', dir, '--drop', drop, flag]);
    expect([code, output]).toEqual([2, expect.stringContaining('would be sent and removed')]);
  }
});
