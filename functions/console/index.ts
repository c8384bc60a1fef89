import type { App } from '../../shared/http/server/app.ts';
import type { HttpContext } from '../../shared/http/server/routes.ts';
import { serveRoutes } from '../../shared/http/server/routes.ts';
import { loadPage, type Page } from './page.ts';

/** Serves the console. It needs no store, so it can still say that the store is down. */
export function createConsole(node: HttpContext): App {
  let page: Page | undefined;
  return serveRoutes(node, {
    async getConsole({ c, caller }) {
      page ??= await loadPage();
      return c.html(page.htmlFor(caller.right), 200, page.headers);
    },
  });
}
