import type { HttpBindings } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import { DropmeshError, hasCode } from '../../base/errors.ts';
import type { Logger } from '../../base/log.ts';

/** There are no bindings when a test, or another runtime, calls an app directly. */
type Env = { Bindings: Partial<HttpBindings> };
export type App = Hono<Env>;
export type RequestContext = Context<Env>;

/** Told by a method that all of the driver's errors have: naming their class would load the driver in the watcher. */
function isMongoError(error: unknown): error is Error {
  // The driver passes on the socket's own error when it writes to a server that has just died.
  return error instanceof Error && ('hasErrorLabel' in error || hasCode(error, 'EPIPE'));
}

/** Turns any failure into one that a client may see, and logs what the client is not told. */
export function classify(error: unknown, log: Logger): DropmeshError {
  if (error instanceof DropmeshError) return error;
  if (isMongoError(error)) {
    log.warn(`the store failed: ${error.message}`);
    return new DropmeshError('store_unavailable', "this node's MongoDB is not available", error);
  }
  log.error({ err: error }, 'a request failed');
  return new DropmeshError('internal', 'the request failed; the log of this node has the cause', error);
}

export function errorHeaders({ status }: DropmeshError): Record<string, string> {
  if (status === 401) return { 'www-authenticate': 'Basic realm="dropmesh", charset="UTF-8"' };
  return status === 503 ? { 'retry-after': '1' } : {};
}

function unserved({ req }: RequestContext): DropmeshError {
  const [, service, method] = /^\/rpc\/([\w-]{1,64})\/([\w-]{1,64})$/.exec(req.path) ?? [];
  return service && req.method === 'POST'
    ? new DropmeshError('unknown_method', `this process serves no method ${service}.${method}`)
    : new DropmeshError('not_found', 'this process serves no such route');
}

export function createApp(log: Logger): App {
  const answer = (error: DropmeshError, c: RequestContext): Response =>
    c.json({ error: error.body }, error.status, errorHeaders(error));
  return new Hono<Env>().onError((error, c) => answer(classify(error, log), c)).notFound((c) => answer(unserved(c), c));
}
