import type { Socket } from 'node:net';
import type { HttpBindings } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import { DropmeshError, hasCode, isBrokenConnection, messageOf } from '../../base/errors.ts';
import type { Logger } from '../../base/log.ts';
import { check } from '../../base/values.ts';
import type { NodeMetrics } from '../../metrics/node-metrics.ts';
import { routes } from '../../protocol/routes/index.ts';
import {
  type BodyOf,
  jsonReplyOf,
  jsonType,
  type QueryOf,
  type ReplyOf,
  type Route,
} from '../../protocol/routes/route.ts';
import type { Access, Caller, Demand } from './access.ts';
import { type Budget, readJson } from './body.ts';
import { Router } from './router.ts';
import { sessionCookieOf } from './session.ts';

/** There are no bindings when a test, or another runtime, calls an app directly. */
type Env = { Bindings: Partial<HttpBindings> & { socket?: Socket } };
export type App = Hono<Env>;
export type RequestContext = Context<Env>;

/** Told by a method that all of the driver's errors have: naming their class would load the driver in the watcher. */
function isMongoError(error: unknown): error is Error {
  return error instanceof Error && ('hasErrorLabel' in error || isBrokenConnection(error));
}

/** Turns any failure into one that a client may see, and logs what the client is not told. */
export function classify(error: unknown, log: Logger): DropmeshError {
  // Clients of every release know this code, and try another node.
  if (hasCode(error, 'blobs_unavailable')) return new DropmeshError('store_unavailable', messageOf(error), error);
  if (error instanceof DropmeshError) return error;
  if (isMongoError(error)) {
    log.warn(`the store failed: ${error.message}`);
    return new DropmeshError('store_unavailable', "this node's MongoDB is not available", error);
  }
  log.error({ err: error }, 'a request failed');
  return new DropmeshError('internal', 'the request failed; the log of this node has the cause', error);
}

export function noteIfRefusal(c: RequestContext, { status, message }: DropmeshError, access?: Access): void {
  if (status === 401 || status === 403) access?.noteRefusal(c, message);
}

export function isBrowser(c: RequestContext): boolean {
  return c.req.header('accept')?.includes('text/html') ?? false;
}

export function errorHeaders(c: RequestContext, { status }: DropmeshError): Record<string, string> {
  // Basic has a browser ask for a password, and the console has its own page for that.
  if (status === 401 && (c.req.header('x-requested-with') || sessionCookieOf(c)))
    return { 'www-authenticate': 'Bearer realm="dropmesh"' };
  if (status === 401) return { 'www-authenticate': 'Basic realm="dropmesh", charset="UTF-8"' };
  return status === 503 ? { 'retry-after': '1' } : {};
}

function unserved({ req }: RequestContext): DropmeshError {
  const [, service, method] = /^\/rpc\/([\w-]{1,64})\/([\w-]{1,64})$/.exec(req.path) ?? [];
  return service && req.method === 'POST'
    ? new DropmeshError('unknown_method', `this process serves no method ${service}.${method}`)
    : new DropmeshError('not_found', 'this process serves no such route');
}

export function createApp(log: Logger, access?: Access): App {
  const answer = (error: DropmeshError, c: RequestContext): Response => {
    noteIfRefusal(c, error, access);
    return c.json({ error: error.body }, error.status, errorHeaders(c, error));
  };
  return new Hono<Env>({ router: new Router() })
    .onError((error, c) => answer(classify(error, log), c))
    .notFound((c) => answer(unserved(c), c));
}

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
  app = createApp(node.log, node.access),
): App {
  for (const [id, handler] of Object.entries(handlers)) {
    const route: Route = routes[id as keyof Routes];
    const [bodySchema, { status }] = [route.body?.[jsonType], jsonReplyOf(route)];
    app.on(route.method, patternOf(route), async (c) => {
      const caller = route.right && (await node.access.admit(c, route as Demand));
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
