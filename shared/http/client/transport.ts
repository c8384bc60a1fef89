import { lookup } from 'node:dns';
import { Agent as HttpAgent, request as httpRequest, type IncomingMessage } from 'node:http';
import { Agent as HttpsAgent, request as httpsRequest } from 'node:https';
import type { LookupFunction } from 'node:net';
import { Readable } from 'node:stream';
import { createFetch } from 'ofetch';
import { sum } from '../../base/arrays.ts';
import { DropmeshError, messageOf } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import type { Timetable } from '../../base/timetable.ts';
import { pacersOf } from './pacer.ts';
import { agentThrough, proxyFor } from './proxy.ts';

type Callback = Parameters<LookupFunction>[2];

/**
 * Node runs only two name lookups at once and cannot abort one, so a name that takes long to fail would hold up all
 * others. Callers that ask for the same name therefore share one lookup.
 */
export function sharedLookup(lookup: LookupFunction): LookupFunction {
  const waiting = new Map<string, Callback[]>();
  return (hostname, options, callback) => {
    const key = JSON.stringify([hostname, options]);
    if (waiting.get(key)?.push(callback)) return;
    const callbacks = [callback];
    lookup(hostname, options, (...answer) => {
      waiting.delete(key);
      for (const each of callbacks) each(...answer);
    });
    waiting.set(key, callbacks);
  };
}

export interface Outgoing {
  method?: string;
  headers?: Record<string, string>;
  query?: Record<string, string | number | undefined>;
  /** A body that goes to the socket as it is, without a copy. */
  pieces?: Buffer[];
  /** Hears of each slice that a limit on the bandwidth has let out. */
  onSlice?(): void;
  /** In place of `pieces`: a stream, or what is to be sent as JSON. */
  body?: Readable | Record<string, unknown>;
  pool?: Pool;
  signal?: AbortSignal;
  /** Fails the request, or its reply, once no byte has moved for this long. */
  idle?: { ms: number; error(): Error };
}

/** A reply, whose body the caller must read or destroy. It is also as much of a Response as ofetch reads. */
export interface Answer {
  status: number;
  body: IncomingMessage;
  /** The body's bytes, within the limit on the bandwidth. */
  chunks: AsyncIterable<Buffer>;
}

/** What a site asks of the connections that leave it. */
export interface NetworkRules {
  /** Go by HTTP_PROXY, HTTPS_PROXY and NO_PROXY. */
  proxied?: boolean;
  bandwidth?: Timetable;
}

const kept = { keepAlive: true, timeout: limits.keepAliveMs / 2, lookup: sharedLookup(lookup) };

/** Connections that stay open between calls. A call never waits for one, or two nodes could wait for each other. */
export class Pool {
  rules: NetworkRules;
  readonly #size: number | undefined;
  readonly #agents = new Map<string, HttpAgent | Promise<HttpAgent>>();

  /** `size` is how many idle ones are kept for each URL. */
  constructor(rules: NetworkRules = {}, size?: number) {
    this.rules = rules;
    this.#size = size;
  }

  agentFor(isSecure: boolean, proxy: URL | undefined): HttpAgent | Promise<HttpAgent> {
    const key = `${isSecure} ${proxy}`;
    const options = { ...kept, maxFreeSockets: this.#size };
    const agent =
      this.#agents.get(key) ??
      (proxy ? agentThrough(proxy, isSecure, options) : new (isSecure ? HttpsAgent : HttpAgent)(options));
    this.#agents.set(key, agent);
    return agent;
  }
}

/** Its rules also hold for a request without a pool. Only a command sets any, for its whole process. */
export const commonPool = new Pool();

/** The fetch under ofetch. The built-in one copies each body several times, and has no idle timeout that we can set. */
async function nodeFetch(
  url: string,
  init: Omit<Outgoing, 'headers' | 'body'> & { headers: Headers; body?: Readable | string },
): Promise<Answer> {
  const { method, pieces, onSlice, body, pool, signal, idle } = init;
  const { proxied, bandwidth } = (pool ?? commonPool).rules;
  const [isSecure, proxy, pacers] = [
    url.startsWith('https:'),
    proxied ? proxyFor(url) : undefined,
    pacersOf(bandwidth),
  ];
  const open = isSecure ? httpsRequest : httpRequest;
  const agent = proxy
    ? await (pool ?? commonPool).agentFor(isSecure, proxy)
    : (pool?.agentFor(isSecure, undefined) as HttpAgent);
  const headers = Object.fromEntries(init.headers);
  if (pieces) headers['content-length'] = String(sum(pieces, (piece) => piece.length));
  return new Promise((resolve, reject) => {
    const request = open(url, { method, headers, agent, signal, timeout: idle?.ms });
    request.on('error', (error) => {
      if (proxy && !(error instanceof DropmeshError)) error.message += `, through the proxy ${proxy.host}`;
      reject(error);
    });
    if (proxy) {
      // Until the proxy has made its tunnel, a request has no socket, and tells of neither an abort nor a timeout.
      const abort = (): void => reject(signal?.reason);
      const timer = idle && setTimeout(() => reject(idle.error()), idle.ms);
      const stopWatching = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', abort);
      };
      signal?.addEventListener('abort', abort);
      request.once('socket', stopWatching).once('error', stopWatching);
    }
    let response: IncomingMessage | undefined;
    if (idle) request.on('timeout', () => (response ?? request).destroy(idle.error()));
    request.on('response', (incoming) => {
      // A refusal may come before the body is out; the rest is then of no use to anyone.
      response = incoming.on('close', () => request.writableFinished || request.destroy());
      resolve({ status: incoming.statusCode ?? 0, body: incoming, chunks: pacers?.down.pace(incoming) ?? incoming });
    });
    const bytes = typeof body === 'object' ? body : pieces;
    if (bytes && (pacers || !pieces)) {
      const source = pacers ? Readable.from(pacers.up.pace(bytes), { highWaterMark: 1 }) : (bytes as Readable);
      if (pacers) request.on('close', () => source.destroy());
      source.on('error', (error) => request.destroy(error)).pipe(request);
      if (onSlice) source.on('data', onSlice);
      return;
    }
    if (!pieces) return void request.end(body);
    request.cork();
    for (const piece of pieces) request.write(piece);
    request.end();
  });
}

const $fetch = createFetch({
  fetch: nodeFetch as unknown as typeof fetch,
  defaults: { retry: 0, ignoreResponseError: true, responseType: 'stream' },
});

/** Resolves with a reply of any status, once its headers are there. */
export function send(url: string, request: Outgoing): Promise<Answer> {
  // ofetch wraps each failure in an error that names the whole URL, which may hold a secret.
  return $fetch.raw(url, request).catch((error) => Promise.reject(error.cause ?? error)) as Promise<Answer>;
}

/** Reads a whole body, up to a bound. */
export async function collect(
  body: AsyncIterable<Buffer>,
  tooLarge: () => Error,
  onChunk?: () => void,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of body) {
    onChunk?.();
    length += chunk.length;
    if (length > limits.bodyBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks, length);
}

export function unreachable(url: string, error: unknown, cause = error): DropmeshError {
  return new DropmeshError('unreachable', `cannot reach ${url}: ${messageOf(error) || 'connection refused'}`, cause);
}
