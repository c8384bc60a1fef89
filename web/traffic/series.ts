import type { Stats } from '../api.ts';
import { legible } from '../format.ts';

export interface Span {
  from: number;
  intervalMs: number;
  intervals: number;
}

export interface Series {
  label: string;
  total: number;
  perMinute: number[];
}

export interface Traffic extends Span {
  series: Series[];
}

/** The span whose last interval holds `now`. Intervals begin where the node's do. */
export function spanUntil(now: number, intervalMs: number, intervals: number): Span {
  return { from: (Math.floor(now / intervalMs) - intervals + 1) * intervalMs, intervalMs, intervals };
}

function parseCompactDate(text: string): number {
  return Date.parse(text.replace(/(....)(..)(..)(..)(..)(..)/, '$1-$2-$3T$4:$5:$6Z'));
}

/** In order of name, so that a series keeps its colour while the counts change. The unnamed rest comes last. */
export function trafficOf(rows: Stats, span: Span): Traffic {
  const names = [...new Set(rows.map(({ name }) => name ?? undefined))].sort();
  const series = names.map((name): Series => {
    const counts = new Array<number>(span.intervals).fill(0);
    let total = 0;
    for (const { startDate, count } of rows.filter((row) => (row.name ?? undefined) === name)) {
      const slot = (parseCompactDate(startDate) - span.from) / span.intervalMs;
      if (slot in counts) counts[slot] = count;
      total += count;
    }
    const perMinute = counts.map((count) => (count * 60_000) / span.intervalMs);
    return { label: legible(name ?? 'all others'), total, perMinute };
  });
  return { ...span, series };
}
