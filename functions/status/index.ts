import { type App, createApp } from '../../shared/http/app.ts';
import { queryOf } from '../../shared/http/query.ts';
import type { NodeContext } from '../../shared/node.ts';
import { ProgressQuery, StatsQuery } from '../../shared/protocol/queries.ts';
import { check } from '../../shared/values.ts';
import { readProgress } from './progress.ts';
import { readStats } from './stats.ts';
import { readStatus } from './status.ts';

/** Tells how this node is doing. It reads the store alone, and calls no peer. */
export function createStatus(node: NodeContext): App {
  return createApp(node.log)
    .get('/status', async (c) => {
      node.access.admit(c, 'read');
      return c.json(await readStatus(node.database));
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
