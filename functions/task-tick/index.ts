import { type App, createApp } from '../../shared/http/app.ts';
import type { NodeContext } from '../../shared/node.ts';
import type { TaskTickResult } from '../../shared/protocol/tick.ts';
import { drainOutbox } from './outbox.ts';
import { taskWorker } from './tasks.ts';

/** The background work that is not replication. Its ticks may overlap: each piece of work has a lease of its own. */
export function createTaskTick(node: NodeContext): App {
  const workOnTasks = taskWorker(node);
  return createApp(node.log).post('/task-tick', async (c) => {
    node.access.admit(c, 'full');
    const store = await node.database.open();
    const work = [drainOutbox(node, store), workOnTasks(store)] as const;
    await Promise.allSettled(work);
    const [{ delivered, more }, tasks] = await Promise.all(work);
    return c.json({ delivered, handled: tasks.handled, more: more || tasks.more } satisfies TaskTickResult);
  });
}
