import { getDocumentProxy } from 'unpdf';

/** Page by page, so that the caller can stop when it has enough. */
export async function readPdf(bytes: Buffer, add: (text: string) => boolean): Promise<void> {
  const data = new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);
  const document = await getDocumentProxy(data, { verbosity: 0, useSystemFonts: false });
  try {
    for (let number = 1; number <= document.numPages; number++) {
      const page = await document.getPage(number);
      const { items } = await page.getTextContent();
      const pieces = items.map((item) => ('str' in item ? item.str + (item.hasEOL ? '\n' : '') : ''));
      page.cleanup();
      if (!add(`${pieces.join('')}\n`)) return;
    }
  } finally {
    await document.loadingTask.destroy();
  }
}
