import { check } from '../../shared/base/values.ts';
import { ingest } from '../../shared/files/ingest.ts';
import { appWithSegments } from '../../shared/files/segments.ts';
import { checkOwnName } from '../../shared/http/server/access.ts';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import { serveFragments } from '../../shared/http/server/fragment-routes.ts';
import { serveService } from '../../shared/http/server/rpc.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { verifyPart } from '../../shared/protocol/fragment.ts';
import { IngestQuery } from '../../shared/protocol/queries.ts';
import { routes } from '../../shared/protocol/routes/index.ts';
import { uploadsService } from '../../shared/protocol/uploads-service.ts';
import { closeRunRoute } from './close-run.ts';
import { uploadHandlers } from './uploads.ts';
import { wholeFileRoute } from './whole-file.ts';

/** Takes fragments, whole files and runs from producers. */
export function createIngest(
  node: HttpContext & Uses<'database' | 'peers' | 'stopping'> & { maxFragmentBytes: number },
): App {
  const app = appWithSegments(node, 'send');
  serveFragments(node, app, {
    native: routes.ingest,
    hex: routes.ingestHex,
    maxFragmentBytes: node.maxFragmentBytes,
    options: (c) => check(IngestQuery, c.req.query()),
    verify(part) {
      checkOwnName(part.head);
      verifyPart(part);
    },
    store: (parts, rule) => ingest(node, parts, rule),
  });
  serveService(node, uploadsService, uploadHandlers(node), app);
  return serveRoutes(node, { putFile: wholeFileRoute(node), closeRun: closeRunRoute(node) }, app);
}
