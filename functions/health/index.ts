import { limits } from '../../shared/base/limits.ts';
import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';

/** 200 while the store answers. It needs no token, so it says nothing else. */
export function createHealth(node: HttpContext & Uses<'database'>): App {
  return serveRoutes(node, {
    getHealth: () => node.database.open(limits.storeSelectMs).then(() => ({ status: 'ok' })),
  });
}
