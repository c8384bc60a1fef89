import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { digits } from '../base/values.ts';
import { Sha256 } from './file.ts';

// A body that is too large for the way to a node is sent in several requests to its own route, one after the other.
// Each but the last is answered with 202, and the last as the whole would have been.

/** Its value is the SHA-256 of the whole body, where this segment starts, and the whole body's length. */
export const segmentHeader = 'dropmesh-segment';

export const Segment = v.strictTuple([Sha256, digits(0, limits.runListBytes), digits(1, limits.runListBytes)]);

/** The routes that take segments, by the right that they need. */
export const segmentedPaths = {
  send: ['/ingest', '/runs', '/rpc/uploads/*'],
  full: ['/sync-receive', '/rpc/mesh/*'],
};

const all = new Set(Object.values(segmentedPaths).flat());

export function takesSegments(path: string): boolean {
  return all.has(path) || all.has(path.replace(/[^/]+$/, '*'));
}
