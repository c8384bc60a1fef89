import { afterAll, expect, onTestFinished, test } from 'vitest';
import { DocumentReader } from '../../../indexer/documents/reader.ts';
import { Texts } from '../../../indexer/texts.ts';
import { KiB, limits, MiB } from '../../../shared/base/limits.ts';
import { clientOf } from '../../functions/services/support.ts';
import { store } from '../../names/support.ts';
import { docx, pdf, zip } from '../../support/documents.ts';
import { useNodes } from '../../support/in-process.ts';

const [a] = useNodes('a');
const program = 'dist/documents.js';
const reader = new DocumentReader(program);
afterAll(() => reader.close());

async function contentOf(filename, bytes, claims = {}) {
  const file = await store(a, filename, await bytes);
  const { content } = await new Texts([clientOf(a)], reader, KiB).fetch({ ...file, ...claims });
  return { ...content, text: content.text?.replace(/\s+/g, ' ').trim() };
}

test.each([
  ['scan.PDF', pdf(['Caf\xe9 one', 'page two']), 'Café one page two'],
  ['no extension', pdf(['found']), 'found'],
  [
    'a.docx',
    zip({
      'word/footer1.xml': '<w:ftr><w:p><w:t>footer</w:t></w:p></w:ftr>',
      'word/document.xml':
        '<w:p><w:r><w:t>Wom</w:t></w:r><w:r><w:t>bat</w:t><w:tab/><w:t>R&amp;D</w:t><w:instrText>PAGE</w:instrText><w:delText>gone</w:delText></w:r></w:p><w:p><w:t>INV</w:t><w:noBreakHyphen/><w:t>7</w:t><w:ptab/><w:t>next</w:t></w:p>',
    }),
    'Wombat R&D INV-7 next footer',
  ],
  [
    'a.xlsx',
    zip({
      'xl/sharedStrings.xml': '<sst><si><t>name</t></si><si><r><t>to</t></r><r><t>tal</t></r></si></sst>',
      'xl/worksheets/sheet1.xml':
        '<row><c t="s"><v>1</v></c><c><f>A1*2</f><v>770123</v></c><c t="inlineStr"><is><t>inline</t></is></c><c/></row>',
    }),
    'name total 770123 inline',
  ],
  [
    'a.pptx',
    zip(Object.fromEntries([10, 2].map((i) => [`ppt/slides/slide${i}.xml`, `<a:p><a:t>slide ${i}</a:t></a:p>`]))),
    'slide 2 slide 10',
  ],
  [
    'a.odt',
    zip({ 'content.xml': '<text:h>Title</text:h><text:p>a<text:s/><text:span>sp</text:span>an</text:p>' }),
    'Title a span',
  ],
  ['saved as.xlsx', 'a,b', 'a,b'],
  ['a.json', '{"a": "caf\\u00e9\\nnext \\\\u0041"}', '{"a": "café next \\u0041"}'],
  ['a.xml', '<a>caf&#233;</a>', '<a>café</a>'],
])('the text of %s', async (filename, bytes, text) => {
  expect(await contentOf(filename, bytes)).toEqual({ text, textCut: false });
});

test.each([
  ['locked.pdf', pdf(['x'], { encrypted: true }), /needs a password/],
  ['locked.docx', Buffer.from('\xd0\xcfEncryptedPackage', 'utf16le'), /needs a password/],
  [
    'locked.odt',
    zip({ 'META-INF/manifest.xml': '<manifest:encryption-data/>', 'content.xml': 'x' }),
    /needs a password/,
  ],
  ['cut.pdf', pdf(['x']).subarray(0, 30), /is damaged \(.+\)/],
  ['cut.docx', docx('x').then((bytes) => bytes.subarray(0, 60)), /is damaged \(.+\)/],
  ['other.docx', zip({ a: 'x' }), /without a document/],
  ['picture.pdf', pdf(['']), /a scan needs OCR/],
])('%s says why it has no text', async (filename, bytes, reason) => {
  expect(await contentOf(filename, bytes)).toEqual({ textMissing: expect.stringMatching(reason) });
});

test('a long text is cut, also that of a document which is itself over the limit, and a huge one is left unread', async () => {
  const long = pdf(Array.from({ length: 200 }, (_, i) => `page ${i}`));
  for (const [filename, bytes] of Object.entries({
    'a.pdf': long,
    'a.docx': docx('é '.repeat(MiB)),
    a: 'x'.repeat(KiB + 1),
  })) {
    const { text, textCut } = await contentOf(filename, bytes);
    expect([textCut, Math.round(Buffer.byteLength(text) / 64)], filename).toEqual([true, 16]);
  }
  expect(await contentOf('huge.pdf', long, { size: limits.documentBytes + 1 })).toEqual({
    textMissing: 'it is larger than 128 MiB',
  });
});

test.each([
  [{ documentMemoryBytes: 200 * MiB }, Buffer.alloc(256 * MiB, ' '), /more than 200 MiB of memory/],
  [{ documentMs: 1 }, 'x', /more than 0.001 s/],
])('a reading that goes past %j is ended, and the next one works', async (bound, page, reason) => {
  const bounds = { ...limits, ...bound };
  const bounded = new DocumentReader(program, bounds);
  onTestFinished(() => bounded.close());
  const read = (bytes) => bounded.read({ kind: 'pdf', bytes, maxChars: KiB });
  expect(await read(pdf([page]))).toEqual({ textMissing: expect.stringMatching(reason) });
  Object.assign(bounds, limits);
  expect(await read(pdf(['fine']))).toEqual({ text: 'fine\n', textCut: false });
});
