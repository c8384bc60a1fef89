import { PassThrough, Readable, type Writable } from 'node:stream';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import parseRange from 'range-parser';
import { DropmeshError, hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { classify, type RequestContext } from '../http/server/app.ts';
import { findBest } from '../mesh/ask.ts';
import type { Uses } from '../mesh/context.ts';
import type { FileInfo, Layout } from '../protocol/listings.ts';
import type { Description } from '../protocol/mesh-service.ts';
import { descriptionOf } from '../store/files.ts';
import { type Lookup, lookUp } from '../store/lookup.ts';
import type { Store } from '../store/store.ts';
import { deletedError } from '../store/tombstones.ts';
import { Downloads } from './downloads.ts';
import { checkEnough } from './list.ts';
import { type ReadContext, Reader } from './reader.ts';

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
export function downloadName({ id, filename }: Pick<FileInfo, 'id' | 'filename'>): string {
  const name = (filename.split(/[/\\]/).at(-1) ?? '').slice(-255).toWellFormed();
  return /^\.{0,2}$/.test(name) ? id : name;
}

type Send = (open: () => Writable) => Promise<void>;

/** A failure before the first byte gets a status, and a later one breaks the connection. */
export function stream(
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

/** A file that this node, or a peer for it, can serve. */
export interface Content extends Description, Pick<Lookup, 'store' | 'only'> {
  layout: Layout;
  local: boolean;
}

/** `checkVisible` throws for a file that the caller is not to know of, before anything else can tell. */
export async function findContent(
  node: Uses<'database' | 'peers'>,
  id: string,
  checkVisible?: (store: Store, file: FileInfo) => void,
): Promise<Content> {
  const { store, file, only } = await lookUp(node.database, id);
  const here = descriptionOf(file);
  const local = Boolean(here?.layout);
  const isFinal = here && (local || file?.inMesh === 'deleted');
  const { head, info, layout } = isFinal ? here : await findBest(node, store, id, here);
  checkVisible?.(store, info);
  if (info.state === 'deleted') throw deletedError();
  if (!layout && !info.storedAt && info.heldBy.length > 0) {
    const holders = info.heldBy.join(', ');
    throw new DropmeshError('behind', `node ${store.name} is behind: it has yet to fetch this file from ${holders}`);
  }
  if (!layout) throw new DropmeshError('incomplete', 'no node that answers holds this file whole');
  return { store, only, head, info, layout, local };
}

/** For the `catch` of a search by id. A client takes "not found" as final, so a node that cannot know says that. */
export async function unlessBehind({ database }: Uses<'database'>, error: unknown): Promise<never> {
  if (!hasCode(error, 'not_found')) throw error;
  const store = await database.open();
  const silent = store.peers.filter(({ failures, closed }) => failures || closed).map(({ name }) => name);
  await checkEnough(store, { found: [], silent });
  throw error;
}

// Apart, since a download keeps its turn while it waits for a peer.
const [own, relayed] = [new Downloads(), new Downloads()];

/** Writes the bytes from `start` up to `end` into the sink that `open` gives, and ends that. */
export function writeBytes(
  node: ReadContext,
  { store, only, head, info, layout, local }: Content,
  ...what: [start: number, end: number, open: () => Writable]
): Promise<void> {
  return (local ? own : relayed).send(new Reader(node, store, { id: info.id, head, layout, local, only }), ...what);
}

type Headers = Record<string, string> & { etag: string };

function replyTo(
  c: RequestContext,
  size: number,
  given: Headers,
): { start: number; end: number; status: 200 | 206; headers: Headers } {
  const range = rangeOf(c, size, given.etag);
  const { start, end } = range ?? { start: 0, end: size };
  const headers = {
    'content-type': 'application/octet-stream',
    ...given,
    'content-length': String(end - start),
    // Whatever type it is given, a stored file must never run as a page of this origin.
    'content-security-policy': "sandbox; default-src 'none'",
    'x-content-type-options': 'nosniff',
    'accept-ranges': 'bytes',
    ...(range && { 'content-range': `bytes ${start}-${end - 1}/${size}` }),
  };
  return { start, end, status: range ? 206 : 200, headers };
}

export function sendHead(c: RequestContext, size: number, given: Headers): Response {
  const { status, headers } = replyTo(c, size, given);
  return c.body(null, status, headers);
}

/** Answers with the file, or with the range that the request asks for. */
export async function sendBytes(
  c: RequestContext,
  node: ReadContext,
  content: Content,
  given: Headers,
  onDownload: (isRange: boolean) => void,
): Promise<Response> {
  if (c.req.method === 'HEAD') return sendHead(c, content.layout.size, given);
  const { start, end, status, headers } = replyTo(c, content.layout.size, given);
  onDownload(status === 206);
  return stream(c, node, (open) => writeBytes(node, content, start, end, open), { status, headers });
}
