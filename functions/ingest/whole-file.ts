import type { Readable } from 'node:stream';
import type { NodeContext } from '../../node/context.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { check } from '../../shared/base/values.ts';
import { partStorer } from '../../shared/files/parts.ts';
import { checkProducer } from '../../shared/http/server/access.ts';
import type { RequestContext } from '../../shared/http/server/app.ts';
import { sourceOf } from '../../shared/http/server/body.ts';
import { queryOf } from '../../shared/http/server/routes.ts';
import { tooLarge } from '../../shared/protocol/batch.ts';
import { WholeFileQuery } from '../../shared/protocol/queries.ts';
import { fileIn, findFiles, infoOf } from '../../shared/store/file-docs.ts';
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
export function wholeFileRoute(node: NodeContext): (c: RequestContext) => Promise<Response> {
  let latest = 0;
  // Two uploads of one name in one millisecond are still two files.
  const now = (): number => {
    latest = Math.max(latest + 1, Date.now());
    return latest;
  };
  const storerFor = partStorer(node);

  return async (c) => {
    const caller = node.access.admit(c, 'send');
    const { producer, filename, timestamp = now(), mtime = timestamp, copies } = check(WholeFileQuery, queryOf(c));
    checkProducer(caller, producer);
    const size = sizeOf(c);
    const upload = new Upload(node, { producer, filename, timestamp }, size, storerFor(size, { copies }));
    try {
      await readInto(sourceOf(c), upload);
      await upload.finish(mtime);
    } finally {
      await upload.close();
    }
    const store = await node.database.open();
    return c.json(infoOf(store, fileIn(await findFiles(store, [upload.id]), upload.id)), 201);
  };
}
