import type { Hono } from 'hono';
import type { HttpContext } from '../shared/http/server/app.ts';
import { type App, createApp } from '../shared/http/server/app.ts';

/**
 * The same routes, for an app whose middleware we do not know. On our own server they use Node's request and response
 * directly. But bodyLimit takes bytes from that request, and cors has the head written twice, so here both are hidden.
 */
export function hosted(routes: App, { log, access }: HttpContext): Hono {
  const app = createApp(log, access);
  for (const { method, path, handler } of routes.routes) {
    app.on(method, path, async (c, next) => {
      const bindings = c.env;
      c.env = { socket: bindings?.incoming?.socket };
      try {
        return await handler(c, next);
      } finally {
        c.env = bindings;
      }
    });
  }
  return app as unknown as Hono;
}
