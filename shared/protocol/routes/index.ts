import { accessRoutes } from './access.ts';
import { eventRoutes } from './events.ts';
import { fileRoutes } from './files.ts';
import { lockRoutes } from './locks.ts';
import { nameRoutes } from './names.ts';
import { nodeRoutes } from './node.ts';
import { runRoutes } from './runs.ts';
import { taskRoutes } from './tasks.ts';
import { transferRoutes } from './transfer.ts';

export const routeGroups = {
  files: fileRoutes,
  runs: runRoutes,
  names: nameRoutes,
  node: nodeRoutes,
  locks: lockRoutes,
  tasks: taskRoutes,
  events: eventRoutes,
  access: accessRoutes,
  transfer: transferRoutes,
};

/** Every route of a node, by its id in /openapi.json. */
export const routes = {
  ...fileRoutes,
  ...runRoutes,
  ...nameRoutes,
  ...nodeRoutes,
  ...lockRoutes,
  ...taskRoutes,
  ...eventRoutes,
  ...accessRoutes,
  ...transferRoutes,
};
