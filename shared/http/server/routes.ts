import type { Logger } from '../../base/log.ts';
import { check } from '../../base/values.ts';
import type { NodeMetrics } from '../../metrics/node-metrics.ts';
import { routes } from '../../protocol/routes/index.ts';
import type { BodyOf, QueryOf, ReplyOf, Route } from '../../protocol/routes/route.ts';
import { jsonReplyOf, jsonType } from '../../protocol/routes/route.ts';
import type { Access, Caller } from './access.ts';
import type { App, RequestContext } from './app.ts';
import { createApp } from './app.ts';
import { type Budget, readJson } from './body.ts';

/** What it takes to serve a route or a service. */
export interface HttpContext {
  access: Access;
  budget: Budget;
  log: Logger;
  metrics: NodeMetrics;
}

type Routes = typeof routes;

/** A request that has passed its route's checks. */
export interface Checked<Id extends keyof Routes> {
  c: RequestContext;
  caller: Caller;
  query: QueryOf<Routes[Id]>;
  body: BodyOf<Routes[Id]>;
}

/** Resolves with the route's JSON reply, or with a Response of its own. */
export type RouteHandler<Id extends keyof Routes> = (request: Checked<Id>) => Promise<ReplyOf<Routes[Id]> | Response>;

/** The route's path as Hono writes it. */
export function patternOf({ path, pattern }: Route): string {
  return pattern ?? path.replace(/\{(\w+)\}/g, ':$1');
}

/** A filter left empty, as forms and scripts leave them, is no filter. */
function queryOf(c: RequestContext): Record<string, string> {
  return Object.fromEntries(Object.entries(c.req.query()).filter(([, value]) => value !== ''));
}

/** Serves routes as they are declared: the right, the query and a JSON body are checked before the handler runs. */
export function serveRoutes(
  node: HttpContext,
  handlers: { [Id in keyof Routes]?: RouteHandler<Id> },
  app = createApp(node.log),
): App {
  for (const [id, handler] of Object.entries(handlers)) {
    const route: Route = routes[id as keyof Routes];
    const [bodySchema, { status }] = [route.body?.[jsonType], jsonReplyOf(route)];
    app.on(route.method, patternOf(route), async (c) => {
      const caller = route.right && node.access.admit(c, route.right);
      const query = route.query && check(route.query.schema, queryOf(c));
      const body = bodySchema && check(bodySchema, await readJson(c, node.budget));
      const reply = await (handler as (request: object) => Promise<object>)({ c, caller, query, body });
      return isJson(reply) ? c.json(reply, status) : (reply as Response);
    });
  }
  return app;
}

/** Not `instanceof Response`: the Node adapter replaces that class after some responses have been made. */
function isJson(reply: object): boolean {
  return Array.isArray(reply) || Object.getPrototypeOf(reply) === Object.prototype;
}
