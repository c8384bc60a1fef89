import type { NodeContext } from '../../node/context.ts';
import { check } from '../../shared/base/values.ts';
import { ingest } from '../../shared/files/ingest.ts';
import { type App, createApp } from '../../shared/http/server/app.ts';
import { fragmentRoutes } from '../../shared/http/server/fragment-routes.ts';
import { serveService } from '../../shared/http/server/rpc.ts';
import { verifyPart } from '../../shared/protocol/fragment.ts';
import { hexRoute } from '../../shared/protocol/hex-envelope.ts';
import { IngestQuery } from '../../shared/protocol/queries.ts';
import { uploadsService } from '../../shared/protocol/uploads-service.ts';
import { uploadHandlers } from './uploads.ts';
import { wholeFileRoute } from './whole-file.ts';

/** Takes fragments, and whole files, from producers. */
export function createIngest(node: NodeContext): App {
  const routes = fragmentRoutes(node, {
    right: 'send',
    options: (c) => check(IngestQuery, c.req.query()),
    verify: verifyPart,
    store: (parts, wish) => ingest(node, parts, wish),
  });
  const app = createApp(node.log)
    .post('/ingest', routes.native)
    .post(`${hexRoute}/:md5`, routes.hex)
    .post('/files', wholeFileRoute(node));
  serveService(app, node, uploadsService, uploadHandlers(node));
  return app;
}
