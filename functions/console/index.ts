import type { NodeContext } from '../../node/context.ts';
import { type App, createApp } from '../../shared/http/server/app.ts';
import { loadPage, type Page } from './page.ts';

/** Serves the console. It needs no store, so it can still say that the store is down. */
export function createConsole(node: NodeContext): App {
  let page: Page | undefined;
  return createApp(node.log).get('/', async (c) => {
    const { right } = node.access.admit(c, 'read');
    page ??= await loadPage();
    return c.html(page.htmlFor(right), 200, page.headers);
  });
}
