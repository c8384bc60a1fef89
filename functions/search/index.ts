import type { NodeContext } from '../../node/context.ts';
import { check } from '../../shared/base/values.ts';
import { type App, createApp } from '../../shared/http/server/app.ts';
import { queryOf } from '../../shared/http/server/routes.ts';
import type { SearchPage } from '../../shared/protocol/listings.ts';
import { SearchQuery } from '../../shared/protocol/queries.ts';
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
export function createSearch(node: NodeContext): App {
  const { search } = node.extensions;
  return createApp(node.log).get('/search', async (c) => {
    node.access.admit(c, 'read');
    const query = check(SearchQuery, queryOf(c));
    const store = await node.database.open();
    return c.json(await (search ? searchIndex(search, store, query) : searchNames(store, query)));
  });
}
