import { limits } from '../../shared/base/limits.ts';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { readOwnStatus } from '../../shared/status/own.ts';
import { readMeshStatus } from '../../shared/status/peers.ts';
import { readProgress } from '../../shared/store/problems.ts';
import { readStats } from '../../shared/store/stats.ts';

/** Tells how this node and its mesh are doing. */
export function createStatus(node: HttpContext & Uses<'database' | 'peers'>): App {
  const { database } = node;
  return serveRoutes(node, {
    async getStatus({ query, caller }) {
      const store = await database.open();
      // Peers ask for this node's part at every tick, so its counts are bounded.
      return query.scope === 'node'
        ? readOwnStatus(database, store, limits.scrapeKeys, caller)
        : readMeshStatus(node, store, caller);
    },
    getStats: async ({ query, caller }) => readStats(await database.open(), query, caller),
    getProgress: async ({ query, caller }) => readProgress(await database.open(), query.ids, caller),
  });
}
