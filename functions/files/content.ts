import { create as attachment } from 'content-disposition';
import type { AuditContext } from '../../shared/access/audit-log.ts';
import { type Content, downloadName, sendBytes } from '../../shared/files/content.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import type { HttpContext } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { FileRequest } from './find.ts';

export type ContentContext = ReadContext & HttpContext & Uses<'database'> & AuditContext;

/** Serves a file as a download. `detail` is for the audit. */
export async function sendContent(
  node: ContentContext,
  { c, caller }: FileRequest,
  content: Content,
  { headers, detail }: { headers?: Record<string, string>; detail?: string } = {},
): Promise<Response> {
  const { head, info: file, layout } = content;
  // A file without a manifest gets its sha256 late, and an ETag must not change.
  const etag = `"${head.bare ? layout.digest : file.sha256}"`;
  const known = c.req.header('if-none-match');
  if (known === '*' || known?.includes(etag)) return c.body(null, 304, { ...headers, etag });
  return sendBytes(
    c,
    node,
    content,
    { 'content-disposition': attachment(downloadName(file)), ...headers, etag },
    (isRange) => node.audit.noteDownload({ actor: node.access.actorOf(c, caller), file, isRange, detail }),
  );
}
