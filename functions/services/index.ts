import type { EventContext } from '../../shared/events/channels.ts';
import type { App, HttpContext } from '../../shared/http/server/app.ts';
import { serveService } from '../../shared/http/server/rpc.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { messageOfCall } from '../../shared/outbox/calls.ts';
import { discard, enqueue, retry } from '../../shared/outbox/messages.ts';
import { callsService } from '../../shared/protocol/calls-service.ts';
import type { Handlers, Service } from '../../shared/protocol/service.ts';

/** The plug-ins' services, by name. */
export type Services = Map<string, { service: Service; handlers: Handlers<Service> }>;

function callHandlers(node: Uses<'database' | 'peers'> & EventContext): Handlers<typeof callsService> {
  const { database } = node;
  return {
    async forward({ node: name, timeoutMs, ...call }, { signal }) {
      return node.peers.linkByName(await database.open(), name, signal).call(call, { timeoutMs }, 'forward');
    },
    async enqueue({ node: name, ...call }) {
      const store = await database.open();
      // A misspelt name is refused now, while the caller can still hear of it.
      const { peer } = node.peers.linkByName(store, name ?? store.name);
      await database.checkRoom(store);
      await enqueue(store, [messageOfCall(peer.name, call)]);
      database.news.emit('work');
    },
    retry: async (choice) => retry(await database.open(), choice),
    async discard(choice) {
      const { target = 'node:' } = choice;
      const gone = !target.startsWith('node:') && !node.destinations.has(target);
      return discard(await database.open(), choice, gone);
    },
  };
}

/** Serves the plug-ins' services, and passes calls on to other nodes, at once or through the outbox. */
export function createServices(
  node: HttpContext & Uses<'database' | 'peers'> & EventContext & { services: Services },
): App {
  const app = serveService(node, callsService, callHandlers(node));
  for (const { service, handlers } of node.services.values()) serveService(node, service, handlers, app);
  return app;
}
