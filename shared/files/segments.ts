import { Readable } from 'node:stream';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { check } from '../base/values.ts';
import { type App, createApp, type HttpContext } from '../http/server/app.ts';
import { replaceBody, withBody } from '../http/server/body.ts';
import type { Uses } from '../mesh/context.ts';
import { sha256 } from '../protocol/file.ts';
import { Segment, segmentedPaths, segmentHeader } from '../protocol/segments.ts';
import { dropSegments, joinSegments, saveSegment } from '../store/segments.ts';

/** An app whose routes get a body that has come in segments as if it had come at once. */
export function appWithSegments(node: HttpContext & Uses<'database'>, right: keyof typeof segmentedPaths): App {
  const app = createApp(node.log, node.access);
  for (const path of segmentedPaths[right]) {
    app.use(path, async (c, next) => {
      const header = c.req.header(segmentHeader);
      if (header === undefined || c.req.method !== 'POST') return next();
      const { name, producers } = await node.access.admit(c, { right, scoped: true });
      const [digest, start, length] = check(Segment, header.split(' '), 'bad_request', segmentHeader);
      const key = sha256(JSON.stringify([name, producers, digest]));
      const store = await node.database.open();
      // A full node must still hear of deletions.
      if (!path.startsWith('/rpc/')) await node.database.checkRoom(store);
      const end = await withBody(
        c,
        node.budget,
        { maxBytes: limits.insertBytes, peer: right === 'full' },
        async (bytes) => {
          if (start + bytes.length > length) throw new DropmeshError('bad_request', 'the segment ends behind its body');
          await saveSegment(store, key, start, bytes);
          return start + bytes.length;
        },
      );
      if (end < length) return c.body(null, 202);
      replaceBody(c, Readable.from(await joinSegments(store, key, length)), length);
      await next();
      await dropSegments(store, key);
    });
  }
  return app;
}
