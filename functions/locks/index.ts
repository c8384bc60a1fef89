import type { NodeContext } from '../../node/context.ts';
import { check } from '../../shared/base/values.ts';
import { type App, createApp, type RequestContext } from '../../shared/http/server/app.ts';
import { readJson } from '../../shared/http/server/body.ts';
import { queryOf } from '../../shared/http/server/routes.ts';
import { serveService } from '../../shared/http/server/rpc.ts';
import { Link } from '../../shared/mesh/link.ts';
import { LockName, LockRequest, locksService, RenewRequest, UnlockQuery } from '../../shared/protocol/locks-service.ts';
import type { Received, Right } from '../../shared/protocol/service.ts';
import { homeLocks } from './own.ts';

type Methods = (typeof locksService)['methods'];

/** Serves the locks of this node's store, and passes the others on to their homes. */
export function createLocks(node: NodeContext): App {
  const home = homeLocks(node);

  function nameOf(c: RequestContext, right: Right): LockName {
    node.access.admit(c, right);
    return check(LockName, c.req.param());
  }

  async function answer<K extends keyof Methods>(
    c: RequestContext,
    method: K,
    input: LockName & Received<Methods[K], 'input'>,
    waitMs = 0,
  ): Promise<Response> {
    const store = await node.database.open();
    const { signal } = c.req.raw;
    const link = input.node === store.name ? undefined : Link.to(node, store, input.node, signal);
    // A handler and a client's method take the same input, and each ignores what is meant for the other.
    const call = (link?.service(locksService) ?? home)[method] as (input: unknown, options: object) => Promise<object>;
    return c.json(await call(input, { signal, timeoutMs: waitMs + (link?.peer.settings.timeoutMs ?? 0) }));
  }

  const leaseAt = ({ node: name }: LockName): number => node.database.settingsOf(name).lockLeaseMs;
  const path = '/locks/:node/:key{.+}';
  const app = createApp(node.log)
    .post(path, async (c) => {
      const name = nameOf(c, 'full');
      const request = check(LockRequest, await readJson(c, node.budget));
      return answer(c, 'lock', { ...name, ...request, leaseMs: request.leaseMs ?? leaseAt(name) }, request.waitMs);
    })
    .put(path, async (c) => {
      const name = nameOf(c, 'full');
      const request = check(RenewRequest, await readJson(c, node.budget));
      return answer(c, 'renew', { ...name, ...request, leaseMs: request.leaseMs ?? leaseAt(name) });
    })
    .delete(path, (c) => answer(c, 'unlock', { ...nameOf(c, 'full'), ...check(UnlockQuery, queryOf(c)) }))
    .get(path, (c) => answer(c, 'show', nameOf(c, 'read')));
  serveService(app, node, locksService, home);
  return app;
}
