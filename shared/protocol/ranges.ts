import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { Index } from './file.ts';

/** Fragment indexes from the first to the last, both included. */
export type Range = [first: number, last: number];

export const Ranges = v.pipe(v.array(v.tuple([Index, Index])), v.maxLength(limits.missingRanges));

export function* indexesIn(ranges: Range[]): Generator<number> {
  for (const [first, last] of ranges) for (let index = first; index <= last; index++) yield index;
}

export function rangesOf(indexes: number[]): Range[] {
  const ranges: Range[] = [];
  for (const index of indexes.toSorted((a, b) => a - b)) {
    const previous = ranges.at(-1);
    if (previous?.[1] === index - 1) previous[1] = index;
    else ranges.push([index, index]);
  }
  return ranges.slice(0, limits.missingRanges);
}

export function describeRanges(ranges: Range[]): string {
  const shown = ranges.slice(0, 10).map(([first, last]) => (first === last ? `${first}` : `${first}-${last}`));
  return shown.join(', ') + (ranges.length > shown.length ? ' and more' : '');
}
