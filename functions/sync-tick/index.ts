import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import { type TickContext, tick } from './tick.ts';

/** Does one bounded unit of background work whenever the scheduler asks. */
export function createSyncTick(node: HttpContext & TickContext): App {
  return serveRoutes(node, {
    syncTick: () =>
      tick(node).catch((error) => {
        node.database.recheckSetUp();
        throw error;
      }),
  });
}
