import type { NodeContext } from '../../node/context.ts';
import { type App, createApp } from '../../shared/http/server/app.ts';
import { serveService } from '../../shared/http/server/rpc.ts';
import { Link } from '../../shared/mesh/link.ts';
import { messageOfCall } from '../../shared/outbox/calls.ts';
import { discard, enqueue, retry } from '../../shared/outbox/messages.ts';
import { callsService } from '../../shared/protocol/calls-service.ts';
import type { Handlers } from '../../shared/protocol/service.ts';

function callHandlers(node: NodeContext): Handlers<typeof callsService> {
  const { database } = node;
  return {
    async forward({ node: name, timeoutMs, ...call }, { signal }) {
      return Link.to(node, await database.open(), name, signal).call(call, { timeoutMs }, 'forward');
    },
    async enqueue({ node: name, ...call }) {
      const store = await database.open();
      // A misspelt name is refused now, while the caller can still hear of it.
      const { peer } = Link.to(node, store, name ?? store.name);
      await database.checkRoom(store);
      await enqueue(store, [messageOfCall(peer.name, call)]);
    },
    retry: async (choice) => retry(await database.open(), choice),
    async discard(choice) {
      const { target = 'node:' } = choice;
      const gone = !target.startsWith('node:') && !node.extensions.destinations.has(target);
      return discard(await database.open(), choice, gone);
    },
  };
}

/** Serves the plug-ins' services, and passes calls on to other nodes, at once or through the outbox. */
export function createServices(node: NodeContext): App {
  const app = createApp(node.log);
  serveService(app, node, callsService, callHandlers(node));
  for (const { service, handlers } of node.extensions.services.values()) serveService(app, node, service, handlers);
  return app;
}
