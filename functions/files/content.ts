import { PassThrough, Readable, type Writable } from 'node:stream';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { create as attachment } from 'content-disposition';
import parseRange from 'range-parser';
import type { AuditContext } from '../../shared/access/audit-log.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { type ReadContext, Reader } from '../../shared/files/reader.ts';
import type { HttpContext } from '../../shared/http/server/app.ts';
import { classify, type RequestContext } from '../../shared/http/server/app.ts';
import { findBest } from '../../shared/mesh/ask.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { descriptionOf } from '../../shared/store/files.ts';
import { lookUp } from '../../shared/store/lookup.ts';
import { deletedError } from '../../shared/store/tombstones.ts';
import { Downloads } from './downloads.ts';
import type { FileRequest } from './find.ts';
import { checkVisible, idOf } from './find.ts';

/** The one range that the request asks for. HTTP lets a server ignore several ranges, and a malformed one. */
function rangeOf(c: RequestContext, size: number, etag: string): { start: number; end: number } | undefined {
  const header = c.req.header('range');
  if (!header || !/^bytes=\s*(\d+-\d*|-\d+)\s*$/.test(header) || (c.req.header('if-range') ?? etag) !== etag)
    return undefined;
  if (Number(/=\s*-(\d+)/.exec(header)?.[1]) >= size && size > 0) return { start: 0, end: size };
  const ranges = parseRange(size, header);
  if (Array.isArray(ranges) && ranges[0]) return { start: ranges[0].start, end: ranges[0].end + 1 };
  c.header('content-range', `bytes */${size}`);
  throw new DropmeshError('bad_range', `the range lies outside the file, which has ${size} bytes`);
}

/** No file system takes a longer name, and escaped, a longer one can outgrow the 4 KiB that nginx allows for headers. */
function downloadName(filename: string): string {
  return (filename.split(/[/\\]/).at(-1) ?? '').slice(-255).toWellFormed();
}

type Send = (open: () => Writable) => Promise<void>;

/** A failure before the first byte gets a status, and a later one breaks the connection. */
function stream(
  c: RequestContext,
  node: ReadContext,
  send: Send,
  init: { status: 200 | 206; headers: Record<string, string> },
): Promise<Response> {
  const outgoing = c.env?.outgoing;
  return new Promise((resolve, reject) => {
    let sink: Writable | undefined;
    const open = (): Writable => {
      // Written here and not by the adapter, so that the handler lasts as long as the read.
      if (outgoing) sink = outgoing.writeHead(init.status, init.headers).setTimeout(limits.requestMs);
      else {
        const body = new PassThrough();
        resolve(new Response(Readable.toWeb(body) as ReadableStream, init));
        sink = body;
      }
      return sink;
    };
    const fail = (error: Error): void => {
      if (sink) node.log.warn(`a read broke off: ${classify(error, node.log).message}`);
      else reject(error);
      sink?.destroy(error);
    };
    send(open)
      .catch(fail)
      .then(() => resolve(RESPONSE_ALREADY_SENT));
  });
}

export function contentServer(
  node: ReadContext & HttpContext & Uses<'database'> & AuditContext,
): (request: FileRequest) => Promise<Response> {
  // Apart, since a download keeps its turn while it waits for a peer.
  const [own, relayed] = [new Downloads(), new Downloads()];
  return async ({ c, caller }) => {
    const id = idOf(c);
    const { store, file, only } = await lookUp(node.database, id);
    const here = descriptionOf(file);
    const local = Boolean(here?.layout);
    const isFinal = here && (local || file?.inMesh === 'deleted');
    const { head, info, layout } = isFinal ? here : await findBest(node, store, id, here);
    checkVisible(node, store, { c, caller }, info);
    if (info.state === 'deleted') throw deletedError();
    if (!layout && !info.storedAt && info.heldBy.length > 0) {
      const holders = info.heldBy.join(', ');
      throw new DropmeshError('behind', `node ${store.name} is behind: it has yet to fetch this file from ${holders}`);
    }
    if (!layout) throw new DropmeshError('incomplete', 'no node that answers holds this file whole');

    // A file without a manifest gets its sha256 late, and an ETag must not change.
    const etag = `"${head.bare ? layout.digest : info.sha256}"`;
    const known = c.req.header('if-none-match');
    if (known === '*' || known?.includes(etag)) return c.body(null, 304, { etag });
    const range = rangeOf(c, layout.size, etag);
    const { start, end } = range ?? { start: 0, end: layout.size };
    const status = range ? 206 : 200;
    const headers = {
      etag,
      'content-type': 'application/octet-stream',
      'content-length': String(end - start),
      'content-disposition': attachment(downloadName(head.filename) || id),
      'x-content-type-options': 'nosniff',
      'accept-ranges': 'bytes',
      ...(range && { 'content-range': `bytes ${start}-${end - 1}/${layout.size}` }),
    };
    if (c.req.method === 'HEAD') return c.body(null, status, headers);

    node.audit.noteDownload({ actor: node.access.actorOf(c, caller), file: info, isRange: range !== undefined });
    const reader = new Reader(node, store, { id, head, layout, local, only });
    return stream(c, node, (open) => (local ? own : relayed).send(reader, start, end, open), { status, headers });
  };
}
