import type { Metric, Registry } from 'prom-client';
import type { Labels } from './scrape.ts';

const bounds = [0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, Infinity];

interface Series {
  values: string[];
  buckets: { bound: number; count: number }[];
  sum: number;
}

/** A histogram of durations. prom-client's own checks and sorts the labels each time, a tenth of a small request's cost. */
export class Timer {
  readonly name: string;
  readonly #help: string;
  readonly #labelNames: string[];
  readonly #series = new Map<string, Series>();

  constructor(registry: Registry, name: string, help: string, labelNames: string[]) {
    this.name = name;
    this.#help = help;
    this.#labelNames = labelNames;
    // A registry needs no more than `name` and `get`.
    registry.registerMetric(this as unknown as Metric);
  }

  /** Takes a time of `performance.now()`, and the labels' values in the order of their names. */
  observeSince(startedMs: number, ...values: string[]): void {
    const seconds = (performance.now() - startedMs) / 1000;
    const key = values.join();
    let series = this.#series.get(key);
    if (!series) {
      series = { values, buckets: bounds.map((bound) => ({ bound, count: 0 })), sum: 0 };
      this.#series.set(key, series);
    }
    for (const bucket of series.buckets) if (seconds <= bucket.bound) bucket.count++;
    series.sum += seconds;
  }

  get(): object {
    const values = [...this.#series.values()].flatMap(({ values, buckets, sum }) => {
      const labels: Labels = Object.fromEntries(this.#labelNames.map((name, i) => [name, values[i] ?? '']));
      const line = (suffix: string, value = 0, more?: Labels): object => ({
        metricName: `${this.name}_${suffix}`,
        labels: { ...more, ...labels },
        value,
      });
      return [
        ...buckets.map(({ bound, count }) => line('bucket', count, { le: bound < Infinity ? String(bound) : '+Inf' })),
        line('sum', sum),
        line('count', buckets.at(-1)?.count),
      ];
    });
    return { name: this.name, help: this.#help, type: 'histogram', values };
  }
}
