import type { Registry } from 'prom-client';
import { DropmeshError, messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import type { Logger } from '../shared/base/log.ts';
import { checkSignature } from '../shared/events/signature.ts';
import { type App, createApp } from '../shared/http/server/app.ts';
import { Budget, withBody } from '../shared/http/server/body.ts';
import { answerScrape } from '../shared/metrics/scrape.ts';
import type { Indexer } from './indexer.ts';

/** The webhook, if there is a secret, and what a supervisor asks. Nothing here tells of any file. */
export function indexerRoutes(indexer: Indexer, secret: Buffer | undefined, log: Logger, registry: Registry): App {
  const budget = new Budget();
  const app = createApp(log)
    .get('/health', (c) => c.json({ ok: true }))
    .get('/metrics', (c) => answerScrape(c, registry, []));
  if (!secret) return app;
  return app.on('POST', ['/', '/events'], (c) =>
    withBody(c, budget, { maxBytes: limits.unmeteredBodyBytes, peer: false }, async (body) => {
      checkSignature(secret, c.req.header(), body);
      // Whatever the cause, a 503 has the node wait without holding it against the message.
      await indexer.take(body).catch((error) => Promise.reject(new DropmeshError('busy', messageOf(error))));
      return c.body(null, 204);
    }),
  );
}
