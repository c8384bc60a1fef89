import type { Logger } from '../base/log.ts';
import type { NodeMetrics } from '../metrics/node-metrics.ts';
import type { JobContext } from '../store/jobs.ts';
import type { Peers } from './peers.ts';

/** The parts of a running node's core. None of them holds anything that has to survive a restart. */
interface Core extends JobContext {
  peers: Peers;
  log: Logger;
  metrics: NodeMetrics;
}

/** A function names the parts that it uses, and can touch no other. */
export type Uses<Part extends keyof Core> = Pick<Core, Part>;
