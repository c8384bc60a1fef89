import type { NodeContext } from '../../node/context.ts';
import { limits } from '../../shared/base/limits.ts';
import { check } from '../../shared/base/values.ts';
import { type App, createApp } from '../../shared/http/server/app.ts';
import { queryOf } from '../../shared/http/server/routes.ts';
import { ProgressQuery, StatsQuery, StatusQuery } from '../../shared/protocol/queries.ts';
import { readOwnStatus } from '../../shared/status/own.ts';
import { readMeshStatus } from '../../shared/status/peers.ts';
import { readStats } from '../../shared/store/read-stats.ts';
import { readProgress } from './progress.ts';

/** Tells how this node and its mesh are doing. */
export function createStatus(node: NodeContext): App {
  return createApp(node.log)
    .get('/status', async (c) => {
      node.access.admit(c, 'read');
      const { scope } = check(StatusQuery, queryOf(c));
      const store = await node.database.open();
      // Peers ask for this node's part at every tick, so its counts are bounded.
      return c.json(
        await (scope === 'node' ? readOwnStatus(node.database, store, limits.scrapeKeys) : readMeshStatus(node, store)),
      );
    })
    .get('/stats', async (c) => {
      node.access.admit(c, 'read');
      const query = check(StatsQuery, queryOf(c));
      return c.json(await readStats(await node.database.open(), query));
    })
    .get('/progress', async (c) => {
      node.access.admit(c, 'read');
      const { ids } = check(ProgressQuery, queryOf(c));
      return c.json(await readProgress(await node.database.open(), ids));
    });
}
