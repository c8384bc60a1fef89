import { check } from '../../shared/base/values.ts';
import { type App, type HttpContext, type RequestContext, serveRoutes } from '../../shared/http/server/app.ts';
import { serveService } from '../../shared/http/server/rpc.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { LockName, locksService } from '../../shared/protocol/locks-service.ts';
import type { Received } from '../../shared/protocol/service.ts';
import { ownLocks } from './own.ts';

type Methods = (typeof locksService)['methods'];

/** Serves the locks of this node's store, and passes the others on to the nodes that have them. */
export function createLocks(node: HttpContext & Uses<'database' | 'peers' | 'stopping'>): App {
  const own = ownLocks(node);
  const nameOf = (c: RequestContext): LockName => check(LockName, c.req.param());

  async function answer<K extends keyof Methods>(
    c: RequestContext,
    method: K,
    input: LockName & Received<Methods[K], 'input'>,
    waitMs = 0,
  ): Promise<Response> {
    const store = await node.database.open();
    const { signal } = c.req.raw;
    const link = input.node === store.name ? undefined : node.peers.linkByName(store, input.node, signal);
    // A handler and a client's method take the same input, and each ignores what is meant for the other.
    const call = (link?.service(locksService) ?? own)[method] as (input: unknown, options: object) => Promise<object>;
    return c.json(await call(input, { signal, timeoutMs: waitMs + (link?.peer.settings.timeoutMs ?? 0) }));
  }

  function leased<T extends { leaseMs?: number }>(c: RequestContext, body: T): LockName & T & { leaseMs: number } {
    const name = nameOf(c);
    return { ...name, ...body, leaseMs: body.leaseMs ?? node.peers.settingsOf(name.node).lockLeaseMs };
  }

  const app = serveRoutes(node, {
    lock: ({ c, body }) => answer(c, 'lock', leased(c, body), body.waitMs),
    renewLock: ({ c, body }) => answer(c, 'renew', leased(c, body)),
    unlock: ({ c, query }) => answer(c, 'unlock', { ...nameOf(c), ...query }),
    getLock: ({ c }) => answer(c, 'show', nameOf(c)),
  });
  return serveService(node, locksService, own, app);
}
