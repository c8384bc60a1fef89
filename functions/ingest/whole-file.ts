import type { Readable } from 'node:stream';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { partStorer } from '../../shared/files/parts.ts';
import { checkProducer } from '../../shared/http/server/access.ts';
import type { RequestContext } from '../../shared/http/server/app.ts';
import { bodyStreamOf } from '../../shared/http/server/body.ts';
import type { RouteHandler } from '../../shared/http/server/routes.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { tooLarge } from '../../shared/protocol/batch.ts';
import { readFile } from '../../shared/store/files.ts';
import type { UploadContext } from './upload.ts';
import { Upload } from './upload.ts';

function sizeOf(c: RequestContext): number {
  if (/^multipart\/form-data/i.test(c.req.header('content-type') ?? '')) {
    throw new DropmeshError('bad_request', 'send the file itself as the body, not a form: curl -X POST -T FILE');
  }
  const length = c.req.header('content-length') ?? '';
  // Each fragment names how many there are in all.
  if (!/^\d+$/.test(length)) {
    throw new DropmeshError('length_required', 'the body needs a Content-Length: send a file, not a pipe');
  }
  const maxBytes = limits.fileFragments * limits.wholeFileFragmentBytes;
  if (Number(length) > maxBytes) throw tooLarge('a file', maxBytes);
  return Number(length);
}

function nextChunk(chunks: AsyncIterator<Buffer>): Promise<IteratorResult<Buffer>> {
  return new Promise((resolve, reject) => {
    const idle = setTimeout(
      () => reject(new DropmeshError('too_slow', 'the body stopped arriving')),
      limits.bodyIdleMs,
    );
    chunks
      .next()
      .then(resolve, () => reject(new DropmeshError('bad_request', 'the body was cut short')))
      .finally(() => clearTimeout(idle));
  });
}

/** Reads no faster than the upload takes it. The connection stays open for a refusal. */
async function readInto(source: Readable, upload: Upload): Promise<void> {
  const chunks: AsyncIterator<Buffer> = source.iterator({ destroyOnReturn: false });
  try {
    for (let next = await nextChunk(chunks); !next.done; next = await nextChunk(chunks)) await upload.write(next.value);
  } finally {
    // Not awaited: behind a stalled read, it ends only with the connection.
    void chunks.return?.();
  }
}

/** POST /files: the body is one whole file. */
export function wholeFileRoute(node: UploadContext & Uses<'database' | 'peers'>): RouteHandler<'putFile'> {
  let latest = 0;
  // Two uploads of one name in one millisecond are still two files.
  const now = (): number => {
    latest = Math.max(latest + 1, Date.now());
    return latest;
  };
  const storerFor = partStorer(node);

  return async ({ c, caller, query }) => {
    const { producer, filename, timestamp = now(), mtime = timestamp, copies } = query;
    checkProducer(caller, producer);
    const size = sizeOf(c);
    const upload = new Upload(node, { producer, filename, timestamp }, size, storerFor(size, { copies }));
    try {
      await readInto(bodyStreamOf(c), upload);
      await upload.finish(mtime);
    } finally {
      await upload.close();
    }
    const file = await readFile(await node.database.open(), upload.id);
    if (!file) throw new DropmeshError('store_unavailable', 'the store changed during the request');
    return file.info();
  };
}
