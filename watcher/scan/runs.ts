import type { Drop } from '../state/drop.ts';

/** The top-level subfolder that a file is in. */
export function runOf(filename: string): string | undefined {
  const slash = filename.indexOf('/');
  return slash < 0 ? undefined : filename.slice(0, slash);
}

export function isMarker(filename: string, marker: string | undefined): boolean {
  return marker !== undefined && filename.includes('/') && filename === `${runOf(filename)}/${marker}`;
}

export function markersLast(drops: Drop[], marker: string | undefined): [files: Drop[], markers: Drop[]] {
  const closesRun = ({ record }: Drop): boolean => isMarker(record.filename, marker);
  return [drops.filter((drop) => !closesRun(drop)), drops.filter(closesRun)];
}

/** The markers that must wait for one of `others`: a file of their run that was begun no later. */
export function markersBehind(markers: Drop[], others: Iterable<Drop>, marker: string | undefined): Set<Drop> {
  if (markers.length === 0) return new Set();
  const oldest = new Map<string | undefined, number>();
  for (const { record } of others) {
    if (isMarker(record.filename, marker)) continue;
    const run = runOf(record.filename);
    oldest.set(run, Math.min(record.timestamp, oldest.get(run) ?? Infinity));
  }
  return new Set(markers.filter(({ record }) => (oldest.get(runOf(record.filename)) ?? Infinity) <= record.timestamp));
}
