import { createAudit } from '../functions/audit/index.ts';
import { createConsole } from '../functions/console/index.ts';
import { createEvents } from '../functions/events/index.ts';
import { createFiles } from '../functions/files/index.ts';
import { createHealth } from '../functions/health/index.ts';
import { createIngest } from '../functions/ingest/index.ts';
import { createKeys } from '../functions/keys/index.ts';
import { createLocks } from '../functions/locks/index.ts';
import { createMembers } from '../functions/members/index.ts';
import { createMetrics } from '../functions/metrics/index.ts';
import { createOpenApi } from '../functions/openapi/index.ts';
import { createSearch } from '../functions/search/index.ts';
import { createServices } from '../functions/services/index.ts';
import { createStatus } from '../functions/status/index.ts';
import { createSyncReceive } from '../functions/sync-receive/index.ts';
import { createSyncTick } from '../functions/sync-tick/index.ts';
import { createTaskTick } from '../functions/task-tick/index.ts';
import { createTasks } from '../functions/tasks/index.ts';
import { type App, createApp } from '../shared/http/server/app.ts';
import type { NodeContext } from './context.ts';

export const factories = {
  ingest: createIngest,
  'sync-receive': createSyncReceive,
  'sync-tick': createSyncTick,
  'task-tick': createTaskTick,
  tasks: createTasks,
  services: createServices,
  locks: createLocks,
  members: createMembers,
  files: createFiles,
  keys: createKeys,
  audit: createAudit,
  search: createSearch,
  events: createEvents,
  status: createStatus,
  console: createConsole,
  metrics: createMetrics,
  openapi: createOpenApi,
  health: createHealth,
};

export type FunctionName = keyof typeof factories;
export const functionNames = Object.keys(factories) as FunctionName[];

/** The chosen functions as one app. /health is always there. */
export function assemble(node: NodeContext, names: FunctionName[] = functionNames): App {
  const app = createApp(node.log, node.access).use(node.metrics.timeRequest);
  for (const name of new Set<FunctionName>([...names, 'health'])) app.route('/', factories[name](node));
  return app;
}
