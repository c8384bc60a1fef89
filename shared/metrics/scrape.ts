import type { Context } from 'hono';
import { Gauge, Registry } from 'prom-client';
import type { Report } from '../protocol/uploads-service.ts';

/** A value that is not known is left out, since 0 would read as good news. */
type Value = number | boolean | undefined;
type Series = [labels: Record<string, string>, value: Value];

/** A gauge as one scrape finds it. Nothing of it is kept, so no scrape shows what an earlier one read. */
export type Reading = [name: string, help: string, values: Value | Series[]];

const fileStates = ['waiting', 'sending', 'held', 'kept', 'stuck', 'skipped'] as const;

export function filesByState(report: Partial<Report>, labels: Record<string, string> = {}): Series[] {
  return fileStates.map((state) => [{ ...labels, state }, report[state]]);
}

/** The reply to a scrape: what the process has counted, and the readings. */
export async function answerScrape(c: Context, counted: Registry, readings: Reading[]): Promise<Response> {
  const read = new Registry();
  for (const [name, help, values] of readings) {
    const series: Series[] = Array.isArray(values) ? values : [[{}, values]];
    const known = series.filter(([, value]) => value !== undefined);
    if (!known[0]) continue;
    const gauge = new Gauge({ name, help, labelNames: Object.keys(known[0][0]), registers: [read] });
    for (const [labels, value] of known) gauge.set(labels, Number(value));
  }
  return c.body(await Registry.merge([read, counted]).metrics(), 200, { 'content-type': counted.contentType });
}
