import { type App, createApp } from '../../shared/http/app.ts';
import type { NodeContext } from '../../shared/node.ts';
import type { TaskTickResult } from '../../shared/protocol/tick.ts';
import { drainOutbox } from './outbox.ts';

/** The background work that is not replication. Its ticks may overlap: each piece of work has a lease of its own. */
export function createTaskTick(node: NodeContext): App {
  return createApp(node.log).post('/task-tick', async (c) => {
    node.access.admit(c, 'full');
    const result: TaskTickResult = await drainOutbox(node, await node.database.open());
    return c.json(result);
  });
}
