import type { NodeContext } from '../../node/context.ts';
import { pause } from '../../shared/base/alarm.ts';
import { limits } from '../../shared/base/limits.ts';
import { type App, classify, createApp } from '../../shared/http/server/app.ts';
import { answerScrape, type Reading } from '../../shared/metrics/scrape.ts';
import { readGauges } from './gauges.ts';

/** The driver can take longer to give up on a frozen MongoDB than Prometheus waits for a scrape. */
async function gaugesInTime(node: NodeContext): Promise<Reading[] | undefined> {
  const done = new AbortController();
  const reading = readGauges(node).catch((error) => void classify(error, node.log));
  const late = pause(limits.probeMs, done.signal).then(() => undefined);
  return Promise.race([reading, late]).finally(() => done.abort());
}

/** Serves Prometheus. It answers without MongoDB too, since that is when an alert is wanted. */
export function createMetrics(node: NodeContext): App {
  return createApp(node.log).get('/metrics', async (c) => {
    node.access.admit(c, 'read');
    const gauges = await gaugesInTime(node);
    return answerScrape(c, node.metrics.registry, [
      ['dropmesh_store_up', 'Whether the store answered this scrape.', gauges !== undefined],
      ...(gauges ?? []),
    ]);
  });
}
