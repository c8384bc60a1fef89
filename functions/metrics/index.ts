import { Registry } from 'prom-client';
import { limits } from '../../shared/base/limits.ts';
import { pause } from '../../shared/base/time.ts';
import type { EventContext } from '../../shared/events/channels.ts';
import { type App, classify, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { answerScrape, type Reading } from '../../shared/metrics/scrape.ts';
import { isLimited, type KeyScope } from '../../shared/protocol/scope.ts';
import { readGauges } from './gauges.ts';

/** The driver can take longer to give up on a frozen MongoDB than Prometheus waits for a scrape. */
async function gaugesInTime(
  node: Uses<'database' | 'log'> & EventContext,
  scope: KeyScope,
): Promise<Reading[] | undefined> {
  const done = new AbortController();
  const reading = readGauges(node, scope).catch((error) => void classify(error, node.log));
  const late = pause(limits.probeMs, done.signal).then(() => undefined);
  return Promise.race([reading, late]).finally(() => done.abort());
}

/** Serves Prometheus. It answers without MongoDB too, since that is when an alert is wanted. */
export function createMetrics(node: HttpContext & Uses<'database'> & EventContext): App {
  return serveRoutes(node, {
    async getMetrics({ c, caller }) {
      const gauges = await gaugesInTime(node, caller);
      // What the process has counted is about everyone's files.
      return answerScrape(c, isLimited(caller) ? new Registry() : node.metrics.registry, [
        ['dropmesh_store_up', 'Whether the store answered this scrape.', gauges !== undefined],
        ...(gauges ?? []),
      ]);
    },
  });
}
