import type { Figure } from '../figures.ts';
import type { Lab } from '../lab.ts';

/** The last release. It takes part wherever it has what dropmesh is measured on. */
export const release = 'a381db7';

export const peerNames = ['dropmesh', release, 'rsync', 'syncthing', 'garage', 'gridfs', 'cp', 'node', 'hono'] as const;
export type PeerName = (typeof peerNames)[number];

export interface Scale {
  /** Bytes in a large file. */
  size: number;
  /** How many small things, if the user said. */
  count: number | undefined;
}

/** Makes its input once, in `folder`, and returns one measurement for each peer that takes part. */
export type Workload = (folder: string, scale: Scale) => Partial<Record<PeerName, (lab: Lab) => Promise<Figure[]>>>;
