import type { Markers } from '../scan/markers.ts';
import type { Drop } from '../state/drop.ts';

export function markersLast(drops: Drop[], markers: Markers | undefined): [files: Drop[], markers: Drop[]] {
  const closesRun = ({ record }: Drop): boolean => markers?.isMarker(record.filename) ?? false;
  return [drops.filter((drop) => !closesRun(drop)), drops.filter(closesRun)];
}

/** Those of the `closing` markers that must wait for one of `others`: a file of their run that was begun no later. */
export function markersBehind(closing: Drop[], others: Iterable<Drop>, markers: Markers | undefined): Set<Drop> {
  if (!markers || closing.length === 0) return new Set();
  const oldest = new Map<string | undefined, number>();
  for (const { record } of others) {
    if (markers.isMarker(record.filename)) continue;
    const run = markers.runOf(record.filename);
    oldest.set(run, Math.min(record.timestamp, oldest.get(run) ?? Infinity));
  }
  const isBehind = ({ record }: Drop): boolean =>
    (oldest.get(markers.runOf(record.filename)) ?? Infinity) <= record.timestamp;
  return new Set(closing.filter(isBehind));
}
