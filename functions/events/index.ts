import { type EventContext, readChannels } from '../../shared/events/channels.ts';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { readSetAside, type SearchIndex } from '../../shared/search/search-index.ts';

/** Shows how the events flow. Task ticks send them. */
export function createEvents(node: HttpContext & Uses<'database'> & EventContext & { search?: SearchIndex }): App {
  return serveRoutes(node, {
    getEvents: async () => ({
      channels: await readChannels(node, await node.database.open()),
      setAside: node.search ? await readSetAside(node.search).catch(() => null) : null,
    }),
  });
}
