import type { Figure } from '../figures.ts';
import type { Lab } from '../lab.ts';

export const peerNames = ['dropmesh', 'rsync', 'syncthing', 'gridfs', 'cp', 'hono'] as const;
export type PeerName = (typeof peerNames)[number];

export interface Scale {
  /** Bytes in a large file. */
  size: number;
  /** How many small things, if the user said. */
  count: number | undefined;
}

/** Makes its input once, in `folder`, and returns one measurement for each peer that takes part. */
export type Workload = (folder: string, scale: Scale) => Partial<Record<PeerName, (lab: Lab) => Promise<Figure[]>>>;
