import { limits } from '../../shared/base/limits.ts';
import { check } from '../../shared/base/values.ts';
import { type App, type Checked, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { JavaDetailedQuery, JavaStatsPath } from '../../shared/protocol/queries.ts';
import { isLimited } from '../../shared/protocol/scope.ts';
import type { Finding, Stats } from '../../shared/protocol/status.ts';
import type { SearchIndex } from '../../shared/search/search-index.ts';
import { readOwnStatus } from '../../shared/status/own.ts';
import { readMeshStatus } from '../../shared/status/peers.ts';
import { readProgress } from '../../shared/store/problems.ts';
import { readJavaStats, readStats } from '../../shared/store/stats.ts';

/** An index that does not answer is the matter of /search. */
async function indexFindings(node: string, search: SearchIndex | undefined): Promise<Finding[]> {
  if (!search || !(await search.isOutdated().catch(() => false))) return [];
  const message = 'the search index is from an earlier release, and misses the text of documents and some values';
  const advice = 'Upgrade the indexers, then run `dropmesh task start reindex index=NEW-NAME`.';
  return [{ level: 'note', kind: 'index-outdated', subject: search.alias, node, message, advice, details: [] }];
}

/** Tells how this node and its mesh are doing. */
export function createStatus(node: HttpContext & Uses<'database' | 'peers'> & { search?: SearchIndex }): App {
  const { database } = node;
  async function javaStats({ c, query, caller }: Checked<'getJavaTotal' | 'getJavaDetailed'>): Promise<Stats> {
    // That system also takes a list as a repeated parameter.
    const lists = Object.keys(query).map((name) => [name, c.req.queries(name)?.join()]);
    const filters = check(JavaDetailedQuery, Object.fromEntries(lists));
    return readJavaStats(await database.open(), { ...check(JavaStatsPath, c.req.param()), ...filters }, caller);
  }
  return serveRoutes(node, {
    async getStatus({ query, caller }) {
      const store = await database.open();
      // Peers ask for this node's part at every tick, so its counts are bounded.
      if (query.scope === 'node') return readOwnStatus(database, store, limits.scrapeKeys, caller);
      const [status, ofIndex] = await Promise.all([
        readMeshStatus(node, store, caller),
        indexFindings(store.name, isLimited(caller) ? undefined : node.search),
      ]);
      return { ...status, findings: [...(status.findings ?? []), ...ofIndex] };
    },
    getStats: async ({ query, caller }) => readStats(await database.open(), query, caller),
    getJavaTotal: javaStats,
    getJavaDetailed: javaStats,
    getProgress: async ({ query, caller }) => readProgress(await database.open(), query.ids, caller),
  });
}
