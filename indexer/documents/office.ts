import { buffer } from 'node:stream/consumers';
import { Parser } from 'htmlparser2';
import { type Entry, fromBufferPromise } from 'yauzl';

// Office and OpenDocument files are ZIP archives of XML.

/** The parts that have text, the main ones first. */
const parts = [
  /^(word\/document\d*|xl\/sharedStrings|ppt\/slides\/slide\d+|content)\.xml$/i,
  /^xl\/worksheets\/[^/]+\.xml$/i,
  /^(word\/(header\d*|footer\d*|footnotes|endnotes|comments)|xl\/comments\d*|ppt\/notesSlides\/[^/]+|styles)\.xml$/i,
];

/** A word may be spread over several elements, so only these part words. */
const breaks = /(^|:)(p|h|br|cr|p?tab|s|line-break|si|c|table-cell|comment|note-citation|creator|date)$/;
/** Office has its text in the first, and a cell's value in the second. */
const [officeText, cellValue] = [/(^|:)t$/, /(^|:)v$/];
const cell = /(^|:)c$/;
const openDocumentText = /^text:[ph]$/;
/** A second form of the same drawing, the sound of a word, and what a reviewer has deleted. */
const repeats = /^(mc:Fallback|rPh|text:tracked-changes)$/;

/** Gives `add` the text of one part as it comes. */
function parserFor(add: (text: string) => void): Parser {
  let [inText, inRepeat, isReference] = [0, 0, false];
  const pass = (name: string, step: 1 | -1): void => {
    if (repeats.test(name)) inRepeat += step;
    if (officeText.test(name) || openDocumentText.test(name) || (cellValue.test(name) && !isReference)) inText += step;
    if (breaks.test(name)) add(' ');
    if (step === 1 && !inRepeat && name.endsWith(':noBreakHyphen')) add('-');
  };
  return new Parser(
    {
      onopentag(name, attributes) {
        // The value of such a cell is only a place among the shared strings.
        if (cell.test(name)) isReference = attributes.t === 's';
        pass(name, 1);
      },
      onclosetag: (name) => pass(name, -1),
      ontext: (text) => inText > 0 && inRepeat === 0 && add(text),
    },
    { xmlMode: true },
  );
}

function encrypted(): Error {
  return Object.assign(new Error(), { name: 'PasswordException' });
}

/** Reads until `add` has enough. */
export async function readOffice(bytes: Buffer, add: (text: string) => boolean): Promise<void> {
  // With a password, Office writes no archive but its older container, which has a stream of this name.
  if (!bytes.subarray(0, 2).includes('PK') && bytes.includes('EncryptedPackage', 0, 'utf16le')) throw encrypted();
  const archive = await fromBufferPromise(bytes);
  const found = parts.map((): Entry[] => []);
  for await (const entry of archive.eachEntry()) {
    found[parts.findIndex((part) => part.test(entry.fileName))]?.push(entry);
    if (entry.fileName !== 'META-INF/manifest.xml') continue;
    if ((await buffer(await archive.openReadStreamPromise(entry))).includes('encryption-data')) throw encrypted();
  }
  const { compare } = new Intl.Collator('en', { numeric: true });
  const entries = found.flatMap((some) => some.sort((a, b) => compare(a.fileName, b.fileName)));
  if (entries.length === 0) throw new Error('it is an archive without a document');
  let hasRoom = true;
  for (const entry of entries) {
    const parser = parserFor((text) => {
      hasRoom = add(text);
    });
    for await (const chunk of (await archive.openReadStreamPromise(entry)).setEncoding('utf8')) {
      parser.write(chunk);
      if (!hasRoom) return;
    }
    parser.end();
  }
}
