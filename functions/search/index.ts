import type { App } from '../../shared/http/server/app.ts';
import type { HttpContext } from '../../shared/http/server/routes.ts';
import { serveRoutes } from '../../shared/http/server/routes.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { SearchPage } from '../../shared/protocol/listings.ts';
import type { SearchQuery } from '../../shared/protocol/queries.ts';
import type { SearchIndex } from '../../shared/search/search-index.ts';
import { whyBehind } from '../../shared/store/behind.ts';
import { listFiles } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';
import { searchIndex } from './query.ts';

async function searchNames(store: Store, query: SearchQuery): Promise<SearchPage> {
  const behind = (await whyBehind(store)) ?? undefined;
  const { files, next } = await listFiles(store, { ...query, state: 'complete' });
  return { files: files.map((file) => ({ ...file, snippets: [] })), next, mode: 'names', behind };
}

/** Finds files by their words, or without an index, by their names. */
export function createSearch(node: HttpContext & Uses<'database'> & { search?: SearchIndex }): App {
  return serveRoutes(node, {
    async search({ query }) {
      const store = await node.database.open();
      return node.search ? searchIndex(node.search, store, query) : searchNames(store, query);
    },
  });
}
