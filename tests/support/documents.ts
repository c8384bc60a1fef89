import { buffer } from 'node:stream/consumers';
import { deflateSync } from 'node:zlib';
import ZipStream from 'zip-stream';

// The smallest documents that the real programs open.

/** One page for each text. A Buffer is a page's content as it is. */
export function pdf(pages, { encrypted = false } = {}) {
  const stream = (page) => {
    const bytes = deflateSync(
      typeof page === 'string' ? Buffer.from(`BT /F 12 Tf 50 700 Td (${page}) Tj ET`, 'latin1') : page,
      { level: 1 },
    );
    return `<</Length ${bytes.length}/Filter/FlateDecode>>stream\n${bytes.toString('latin1')}\nendstream`;
  };
  const secret = `<${'ab'.repeat(32)}>`;
  const objects = [
    '<</Type/Catalog/Pages 2 0 R>>',
    `<</Type/Pages/Count ${pages.length}/Kids[${pages.map((_, i) => `${5 + 2 * i} 0 R`).join(' ')}]>>`,
    '<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>',
    `<</Filter/Standard/V 1/R 2/O${secret}/U${secret}/P -4>>`,
    ...pages.flatMap((page, i) => [
      `<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>/Contents ${6 + 2 * i} 0 R>>`,
      stream(page),
    ]),
  ];
  let [text, table] = ['%PDF-1.4\n', '0000000000 65535 f \n'];
  for (const [i, object] of objects.entries()) {
    table += `${String(text.length).padStart(10, '0')} 00000 n \n`;
    text += `${i + 1} 0 obj\n${object}\nendobj\n`;
  }
  const trailer = `<</Size ${objects.length + 1}/Root 1 0 R${encrypted ? '/Encrypt 4 0 R/ID[<00><00>]' : ''}>>`;
  return Buffer.from(
    `${text}xref\n0 ${objects.length + 1}\n${table}trailer\n${trailer}\nstartxref\n${text.length}\n%%EOF\n`,
    'latin1',
  );
}

/** Only the parts that have text. */
export async function zip(parts) {
  const archive = new ZipStream();
  const bytes = buffer(archive);
  for (const [name, text] of Object.entries(parts))
    await new Promise((resolve) => archive.entry(text, { name }, resolve));
  archive.finalize();
  return bytes;
}

export const docx = (text) =>
  zip({ 'word/document.xml': `<w:document><w:p><w:r><w:t>${text}</w:t></w:r></w:p></w:document>` });
