import { randomBytes } from 'node:crypto';
import { linkSync, readdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { until } from '../../support/wait.ts';
import { hasManifest, testWithNodes } from '../site.ts';

const test = testWithNodes(1);

test('case 9: names that are not UTF-8 both stay, and are reported apart', async ({ site }) => {
  const paths = [0xe8, 0xe9].map((byte) => Buffer.concat([Buffer.from(site.path('caf')), Buffer.of(byte)]));
  for (const [i, path] of paths.entries()) writeFileSync(path, `file ${i}`);
  // What both would be called if they were decoded.
  site.drop('caf\ufffd', 'valid');
  site.watch();
  const { problems } = await site.reports(
    ({ skipped, waiting, sending, held }) => skipped && !(waiting + sending + held),
  );
  expect(problems.map(({ filename, reason }) => `${filename}: ${reason}`).sort()).toEqual([
    'caf\\xe8: its name is not UTF-8; rename it',
    'caf\\xe9: its name is not UTF-8; rename it',
  ]);
  expect(paths.map((path) => readFileSync(path, 'utf8'))).toEqual(['file 0', 'file 1']);
  expect(await site.stored()).toEqual([['caf\ufffd', 'valid']]);
});

for (const [when, replied] of [
  ['as the receipt arrives', true],
  ['between two attempts', false],
]) {
  test(`case 11: a subfolder swapped for a link ${when} leads nowhere outside`, async ({ site }) => {
    const outside = site.mesh.folder();
    writeFileSync(`${outside}/secret`, 'outside');
    // Through the link, this looks exactly like the source.
    linkSync(site.drop('sub/f', randomBytes(4096)), `${outside}/f`);
    const tap = await site.tap();
    let swapped = false;
    tap.onBatch = (parts, forward) => {
      if (swapped || !parts.some(hasManifest)) return forward();
      renameSync(site.path('sub'), `${site.folder}.away`);
      symlinkSync(outside, site.path('sub'));
      swapped = true;
      return replied ? forward() : undefined;
    };
    site.watch({ nodes: tap.url, 'fragment-size': '1KiB', pass: 2 });
    await site.reports(({ skipped, waiting, sending, held, stuck }) => skipped && !(waiting + sending + held + stuck));
    await until('no upload is unfinished', async () => (await site.files({ state: 'receiving' })).length === 0);
    expect(readdirSync(outside).sort()).toEqual(['f', 'secret']);
    expect((await site.files()).map(({ filename }) => filename)).toEqual(replied ? ['sub/f'] : []);
  });
}

const names = [
  ' two  spaces ',
  `"double" 'single'`,
  '100% %2e%2E %00',
  '#hash?query&a=b',
  '$HOME $where',
  '<script>alert(1)</script>',
  'line\nbreak\r',
  'back\\slash',
  '🙂',
  '文件/报告.txt',
  'caf\u00e9',
  'cafe\u0301',
  '\ufeffbom',
  '\ufeffbom and long'.padEnd(220, '-'),
  '__proto__',
];
const contents = ['\ufeffBOM', 'a\r\nb\r\n', Buffer.from('\ufeffUTF-16 文', 'utf16le'), '\0\0a\0', randomBytes(2000)];

for (const flags of [{ protocol: 'batch' }, { protocol: 'hex', copies: 1 }]) {
  test(`case 18: awkward names and contents come back exactly, by ${flags.protocol}`, async ({ site }) => {
    const files = names.toSorted().map((name, i) => [name, Buffer.from(contents[i % contents.length])]);
    for (const [name, bytes] of files) site.drop(name, bytes);
    expect(await site.once(flags)).toBe(0);
    expect(await site.stored('hex')).toEqual(files.map(([name, bytes]) => [name, bytes.toString('hex')]));
    expect(site.sources).toEqual([]);
  });
}
