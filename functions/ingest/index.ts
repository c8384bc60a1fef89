import * as v from 'valibot';
import { type App, createApp } from '../../shared/http/app.ts';
import { fragmentRoutes } from '../../shared/http/fragment-routes.ts';
import { serveService } from '../../shared/http/rpc-server.ts';
import { limits } from '../../shared/limits.ts';
import type { NodeContext } from '../../shared/node.ts';
import { verifyPart } from '../../shared/protocol/fragment.ts';
import { hexRoute } from '../../shared/protocol/hex-envelope.ts';
import { uploadsService } from '../../shared/protocol/uploads-service.ts';
import { check, digits } from '../../shared/values.ts';
import { ingest } from './ingest.ts';
import { uploadHandlers } from './uploads.ts';
import { Copies, wholeFileRoute } from './whole-file.ts';

const Query = v.object({ copies: v.optional(Copies), atLeast: v.optional(digits(1, limits.copies)) });

/** Takes fragments, and whole files, from producers. */
export function createIngest(node: NodeContext): App {
  const routes = fragmentRoutes(node, {
    right: 'send',
    options: (c) => check(Query, c.req.query()),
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
