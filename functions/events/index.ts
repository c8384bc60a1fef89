import type { EventContext } from '../../shared/events/channels.ts';
import { readChannels } from '../../shared/events/status.ts';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { SearchIndex } from '../../shared/search/search-index.ts';
import { readSetAside } from '../../shared/search/set-aside.ts';

/** Shows how the events flow. Task ticks send them. */
export function createEvents(node: HttpContext & Uses<'database'> & EventContext & { search?: SearchIndex }): App {
  return serveRoutes(node, {
    getEvents: async () => ({
      channels: await readChannels(node, await node.database.open()),
      setAside: node.search ? await readSetAside(node.search).catch(() => null) : null,
    }),
  });
}
