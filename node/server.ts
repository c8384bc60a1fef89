import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { Server as NetServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { getRequestListener, RequestError } from '@hono/node-server';
import { DropmeshError, hasCode, messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import type { App } from '../shared/http/server/app.ts';

export interface Address {
  host: string;
  port: number;
  /** The flag that sets the port, if it is not --port. */
  flag?: string;
  tls?: { cert: string; key: string };
}

export async function listen(server: NetServer, { host, port, flag = '--port' }: Address): Promise<void> {
  await once(server.listen(port, host), 'listening').catch((error) => {
    const busy = hasCode(error, 'EADDRINUSE') && `port ${port} is in use; stop what uses it, or choose another ${flag}`;
    throw new DropmeshError('cannot_start', busy || `cannot listen on ${host}:${port}: ${messageOf(error)}`);
  });
}

function serverFor(listener: RequestListener, { tls }: Address): Server {
  // Node's defaults drop a gateway's idle connections and end a slow upload. The body reader has its own idle limit.
  const options = {
    keepAliveTimeout: limits.keepAliveMs,
    requestTimeout: 0,
    headersTimeout: limits.bodyIdleMs,
    maxHeaderSize: limits.requestHeadBytes,
  };
  if (!tls) return createServer(options, listener);
  try {
    return createTlsServer({ ...options, cert: readFileSync(tls.cert), key: readFileSync(tls.key) }, listener);
  } catch (error) {
    throw new DropmeshError('cannot_start', `cannot use --tls-cert and --tls-key: ${messageOf(error)}`);
  }
}

function refuseInJson(error: DropmeshError): Response {
  return Response.json({ error: error.body }, { status: error.status });
}

/** The adapter refuses some requests before any route sees them, as for a backslash in the path, and gives no cause. */
export function listenerFor(fetch: Parameters<typeof getRequestListener>[0], refuse = refuseInJson): RequestListener {
  const errorHandler = (cause: unknown): Response =>
    refuse(
      cause instanceof RequestError
        ? new DropmeshError('bad_request', `this URL cannot be read: ${cause.message}`)
        : new DropmeshError('internal', 'the request failed'),
    );
  return getRequestListener(fetch, { errorHandler });
}

/** Resolves with a function that lets running requests finish, for a while, and then cuts the rest. */
export async function serve(app: App, address: Address, refuse = refuseInJson): Promise<() => Promise<void>> {
  // A handler outlives a caller that has gone, and may still have a lease to give up.
  const running = new Set<Promise<Response>>();
  const listener = listenerFor((request, env) => {
    const reply = Promise.resolve(app.fetch(request, env));
    const forget = (): boolean => running.delete(reply);
    reply.then(forget, forget);
    running.add(reply);
    return reply;
  }, refuse);
  const server = serverFor(listener, address);
  server.maxConnections = limits.connections;
  await listen(server, address);
  return async () => {
    const idle = setInterval(() => server.closeIdleConnections(), 50);
    const finished = once(server.close(), 'close').then(() => Promise.allSettled(running));
    await Promise.race([finished, sleep(limits.shutdownMs / 2)]);
    clearInterval(idle);
    server.closeAllConnections();
  };
}
