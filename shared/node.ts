import type { Access } from './http/access.ts';
import type { Budget } from './http/body.ts';
import type { Client } from './http/client.ts';
import type { Logger } from './log.ts';
import type { NodeMetrics } from './metrics/node-metrics.ts';
import type { Database } from './store/database.ts';

export interface Settings {
  maxFragmentBytes: number;
  /** Fragments in one batch of a tick. */
  syncBatch: number;
  /** A tick starts no new step after this long. */
  tickMs: number;
  leaseMs: number;
  retainMs?: number;
}

/** All that a function needs. None of it is needed to survive a restart. */
export interface NodeContext {
  database: Database;
  client: Client;
  access: Access;
  budget: Budget;
  settings: Settings;
  log: Logger;
  metrics: NodeMetrics;
  /** Aborts when the process is told to stop. */
  stopping: AbortSignal;
}
