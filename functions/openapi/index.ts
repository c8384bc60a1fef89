import type { NodeContext } from '../../node/context.ts';
import { type App, createApp } from '../../shared/http/server/app.ts';
import { buildDocument } from './document.ts';

/** Describes the routes of a whole node, whichever of them this process serves. */
export function createOpenApi(node: NodeContext): App {
  let document: object | undefined;
  return createApp(node.log).get('/openapi.json', (c) => {
    node.access.admit(c, 'read');
    document ??= buildDocument();
    return c.json(document);
  });
}
