import { groupBy } from '../shared/base/arrays.ts';

export interface Figure {
  /** What was measured, with its unit. */
  row: string;
  value: number;
}

export type Result = Figure & { peer: string };

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2;
}

export function shown(value: number): string {
  return value.toLocaleString('en', value < 100 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 });
}

function cell(values: number[]): string {
  if (values.length < 2) return values.map(shown).join('');
  return `${shown(median(values))} (${shown(Math.min(...values))}–${shown(Math.max(...values))})`;
}

/** Markdown, with the median and the range of each figure. */
export function table(results: Result[]): string {
  const peers = [...new Set(results.map(({ peer }) => peer))];
  const rows = [...groupBy(results, ({ row }) => row)].map(([row, figures]) => [
    row,
    ...peers.map((peer) => cell(figures.filter((figure) => figure.peer === peer).map(({ value }) => value))),
  ]);
  return [['', ...peers], ['---', ...peers.map(() => '---')], ...rows]
    .map((row) => `| ${row.join(' | ')} |`)
    .join('\n');
}
