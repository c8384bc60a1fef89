import { type App, type HttpContext, serveRoutes } from '../../shared/http/server/app.ts';
import { buildDocument } from './document.ts';

/** Describes the routes of a whole node, whichever of them this process serves. */
export function createOpenApi(node: HttpContext): App {
  let document: object | undefined;
  return serveRoutes(node, {
    async getOpenApi({ c }) {
      document ??= buildDocument();
      return c.json(document);
    },
  });
}
