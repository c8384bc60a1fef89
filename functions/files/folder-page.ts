import { Readable } from 'node:stream';
import { html } from 'hono/html';
import { DropmeshError } from '../../shared/base/errors.ts';
import { formatSize } from '../../shared/base/values.ts';
import type { RequestContext } from '../../shared/http/server/app.ts';
import { decodePath, encodePart, targetOf } from '../../shared/http/server/path.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import { hasDotPart } from '../../shared/protocol/names.ts';

// What the routes share that look like a web server's folders.

export interface Level {
  folders: string[];
  files: { name: string; size: number | null }[];
  /** Only for a person: a program that follows every link would fetch it all twice. */
  hasArchive?: boolean;
}

/** What the route's `*` stands for: its first part, and the path behind that, if there is a `/` between them. */
export function partsOf(c: RequestContext): [first: string, path: string | undefined] {
  // rclone puts `./` before a name that has a colon.
  const target = targetOf(c)[0].replace(/\/\.(?=\/[^/]*:)/, '');
  if (hasDotPart(decodePath(target)))
    throw new DropmeshError('bad_request', 'a path cannot have . or .. as a part; such a file is read by its id');
  const [first = '', ...rest] = target.split('/').slice(c.req.routePath.split('/').length - 1);
  return [decodePath(first), rest.length > 0 ? decodePath(rest.join('/')) : undefined];
}

/** Relative, so that it holds behind a gateway's prefix. */
export function redirectToFolder(c: RequestContext): Response {
  return c.redirect(`./${targetOf(c)[0].split('/').at(-1)}/`);
}

function itemOf(name: string, end: string, note = ''): unknown {
  // A link to one of these would lead somewhere else.
  if (/^\.{0,2}$/.test(name)) return html`<li>"${name}${end}" has no address here</li>\n`;
  return html`<li><a href="./${encodePart(name)}${end}">${name}${end}</a> ${note}</li>\n`;
}

function itemsOf({ folders, files }: Level): string {
  return [
    ...folders.map((name) => itemOf(name, '/')),
    ...files.map(({ name, size }) => itemOf(name, '', size === null ? '' : formatSize(size))),
  ].join('');
}

/** rclone follows no link to a next page, so this one has all. A failure on the way breaks the connection. */
export function sendFolderPage(
  c: RequestContext,
  title: string,
  first: Level,
  rest: AsyncIterable<Level> | Level[] = [],
): Response {
  async function* page(): AsyncGenerator<Buffer> {
    const head = html`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>${title}</title>
<h1>${title}</h1>
${first.hasArchive ? html`<p><a href="?zip">Download all as a ZIP file</a></p>\n` : ''}<ul>\n`;
    yield Buffer.from(head + itemsOf(first));
    for await (const level of rest) yield Buffer.from(itemsOf(level));
    yield Buffer.from('</ul></html>\n');
  }
  return c.body(c.req.method === 'HEAD' ? '' : (Readable.toWeb(Readable.from(page())) as ReadableStream), 200, {
    'content-type': 'text/html; charset=utf-8',
    'content-security-policy': "default-src 'none'",
    'x-content-type-options': 'nosniff',
    'referrer-policy': 'no-referrer',
    'cache-control': 'no-store',
    // Or the adapter would take an early failure for the end of the page.
    'transfer-encoding': 'chunked',
  });
}

/** For a file in such a folder. */
export function headersInFolder({ mtime, timestamp }: Pick<FileInfo, 'mtime' | 'timestamp'>): Record<string, string> {
  return {
    // Without a name: rclone would take that for the whole path, and drop each file of a subfolder.
    'content-disposition': 'attachment',
    // rclone takes the file's time from this. It says nothing of which version is newer, so caches must ask.
    'last-modified': new Date(mtime ?? timestamp).toUTCString(),
    'cache-control': 'private, no-cache',
  };
}
