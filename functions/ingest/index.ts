import { type App, createApp } from '../../shared/http/app.ts';
import { fragmentRoutes } from '../../shared/http/fragment-routes.ts';
import { serveService } from '../../shared/http/rpc-server.ts';
import { ingest } from '../../shared/ingest/ingest.ts';
import type { NodeContext } from '../../shared/node.ts';
import { verifyPart } from '../../shared/protocol/fragment.ts';
import { hexRoute } from '../../shared/protocol/hex-envelope.ts';
import { IngestQuery } from '../../shared/protocol/queries.ts';
import { uploadsService } from '../../shared/protocol/uploads-service.ts';
import { check } from '../../shared/values.ts';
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
