import type { Context } from 'hono';
import { Counter, Gauge, Registry } from 'prom-client';
import type { Report } from '../protocol/uploads-service.ts';

/** A registry with the process's own figures. prom-client's default set would wake the process every 10 ms. */
export function processRegistry(): Registry {
  const registry = new Registry();
  const registers = [registry];
  new Counter({
    name: 'process_cpu_seconds_total',
    help: 'CPU time used, user and system.',
    registers,
    collect() {
      const { user, system } = process.cpuUsage();
      this.reset();
      this.inc((user + system) / 1e6);
    },
  });
  new Gauge({
    name: 'process_resident_memory_bytes',
    help: 'Resident memory.',
    registers,
    collect() {
      this.set(process.memoryUsage.rss());
    },
  });
  new Gauge({ name: 'process_start_time_seconds', help: 'When the process started.', registers }).set(
    performance.timeOrigin / 1000,
  );
  return registry;
}

/** A value that is not known is left out, since 0 would read as good news. */
type Value = number | boolean | null | undefined;
export type Labels = Record<string, string>;
type Series = [labels: Labels, value: Value];

/** A gauge as one scrape finds it. Nothing of it is kept, so no scrape shows what an earlier one read. */
export type Reading = [name: string, help: string, values: Value | Series[]];

/** For gauges that have one series for each item. */
export function seriesOf<T>(items: T[], labelsOf: (item: T) => Labels): (read: (item: T) => Value) => Series[] {
  return (read) => items.map((item) => [labelsOf(item), read(item)]);
}

const fileStates = ['waiting', 'sending', 'held', 'kept', 'stuck', 'skipped', 'ignored'] as const;

export function filesByState(report: Partial<Report>, labels: Labels = {}): Series[] {
  return fileStates.map((state) => [{ ...labels, state }, report[state]]);
}

/** The reply to a scrape: what the process has counted, and the readings. */
export async function answerScrape(c: Context, counted: Registry, readings: Reading[]): Promise<Response> {
  const read = new Registry();
  for (const [name, help, values] of readings) {
    const series: Series[] = Array.isArray(values) ? values : [[{}, values]];
    const known = series.filter(([, value]) => value !== undefined && value !== null);
    if (!known[0]) continue;
    const gauge = new Gauge({ name, help, labelNames: Object.keys(known[0][0]), registers: [read] });
    for (const [labels, value] of known) gauge.set(labels, Number(value));
  }
  return c.body(await Registry.merge([read, counted]).metrics(), 200, { 'content-type': counted.contentType });
}
