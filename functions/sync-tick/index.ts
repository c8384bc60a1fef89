import type { NodeContext } from '../../node/context.ts';
import { type App, createApp } from '../../shared/http/server/app.ts';
import { tick } from './tick.ts';

/** Does one bounded unit of background work whenever the scheduler asks. */
export function createSyncTick(node: NodeContext): App {
  return createApp(node.log).post('/sync-tick', async (c) => {
    node.access.admit(c, 'full');
    try {
      return c.json(await tick(node));
    } catch (error) {
      node.database.recheckSetUp();
      throw error;
    }
  });
}
