import { Readable } from 'node:stream';
import * as v from 'valibot';
import { DropmeshError } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { check, integer } from '../shared/base/values.ts';
import { Client, readJsonReply, refusal } from '../shared/http/client/client.ts';
import type { Carrier } from '../shared/http/client/rpc.ts';
import { serviceClient } from '../shared/http/client/rpc.ts';
import { type Answer, collect, type Outgoing, send, unreachable } from '../shared/http/client/transport.ts';
import { callsService } from '../shared/protocol/calls-service.ts';
import { routes } from '../shared/protocol/routes/index.ts';
import { nameRoutes } from '../shared/protocol/routes/names.ts';
import { jsonReplyOf, type ReplyOf, type Route } from '../shared/protocol/routes/route.ts';
import { runRoutes } from '../shared/protocol/routes/runs.ts';
import type { ClientOptions } from './options.ts';

type Routes = typeof routes;
type Query = Record<string, string | number | boolean | Date | undefined>;

interface Call extends Pick<Outgoing, 'headers' | 'body' | 'signal'> {
  params?: Record<string, string>;
  query?: Query;
  /** How much longer than usual the node may stay silent. */
  waitMs?: number;
}

const Options = v.object({
  url: v.pipe(
    v.string(),
    v.check((url) => /^https?:\/\/[^@?#]+$/i.test(url) && URL.canParse(url), 'must read like http://host:7400'),
    v.transform((url) => new URL(url).href.replace(/\/+$/, '')),
  ),
  token: v.optional(v.pipe(v.string(), v.regex(/^[!-~]*$/, 'must be printable ASCII without spaces'))),
  timeoutMs: v.optional(integer(1, limits.timerMs), limits.requestMs),
});

function pathOf({ path }: Route, params: Record<string, string> = {}): string {
  return path.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(params[name] ?? ''));
}

function searchOf(query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, value]): [string, string][] => {
    return value === undefined ? [] : [[name, value instanceof Date ? value.toISOString() : String(value)]];
  });
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : '';
}

/** Requests to one node, streamed both ways. Whatever the node or the network does wrong becomes a DropmeshError. */
export class Connection {
  readonly url: string;
  readonly #timeoutMs: number;
  readonly #client: Client;
  readonly #headers: Record<string, string>;

  constructor(options: ClientOptions) {
    const { url, token, timeoutMs } = check(Options, options);
    this.url = url;
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
    this.#timeoutMs = timeoutMs;
    this.#client = new Client(token);
  }

  /** Resolves with a 2xx reply, whose body the caller must read or destroy. */
  async open(id: keyof Routes, { params, query = {}, headers, body, signal, waitMs = 0 }: Call): Promise<Answer> {
    const [method, path] = [routes[id].method.toUpperCase(), pathOf(routes[id], params)];
    const ms = this.#timeoutMs + waitMs;
    const idle = { ms, error: () => new DropmeshError('timeout', `${this.url} was silent for ${ms / 1000} s`) };
    const request = { method, headers: { ...this.#headers, ...headers }, body, signal, idle };
    const answer = await send(this.url + path + searchOf(query), request).catch((error) => {
      signal?.throwIfAborted();
      throw error instanceof DropmeshError ? error : unreachable(this.url, error);
    });
    if (answer.status < 300) return answer;
    const error = refusal(this.url, answer.status, await this.collect(answer, signal));
    if (!error.message.endsWith('this process serves no such route')) throw error;
    const why = 'it runs an older release and needs an upgrade, or its --functions leave that out';
    const code = id in runRoutes || id in nameRoutes ? 'older_release' : 'not_found';
    throw new DropmeshError(code, `${this.url} does not serve ${routes[id].path}: ${why}`, error);
  }

  /** Calls a route as it is declared, and checks its JSON reply. */
  async call<Id extends keyof Routes>(id: Id, call: Call): Promise<ReplyOf<Routes[Id]>> {
    return this.read(id, await this.open(id, call), call.signal);
  }

  async read<Id extends keyof Routes>(id: Id, answer: Answer, signal?: AbortSignal): Promise<ReplyOf<Routes[Id]>> {
    const body = await this.collect(answer, signal);
    return readJsonReply(this.url, jsonReplyOf(routes[id]).schema ?? v.never(), body) as ReplyOf<Routes[Id]>;
  }

  /** Brings the calls of services to this node, and through it to any other member by name. */
  carrier(): Carrier {
    const direct: Carrier = (call, options) =>
      this.#client.call(this.url, call, { ...options, timeoutMs: options.timeoutMs ?? this.#timeoutMs });
    const calls = serviceClient(callsService, direct);
    return async (call, options, durable) => {
      // Unless the caller names a timeout, the node applies the one that it has for that peer.
      const { node, timeoutMs } = options;
      if (durable) return calls.enqueue({ node, ...call }, options).then(() => new Uint8Array());
      return node === undefined ? direct(call, options, false) : calls.forward({ node, ...call, timeoutMs }, options);
    };
  }

  stream(answer: Answer, signal?: AbortSignal): Readable {
    return Readable.from(this.#chunks(answer, signal), { objectMode: false }).on('close', () => answer.body.destroy());
  }

  async *#chunks({ chunks }: Answer, signal?: AbortSignal): AsyncGenerator<Buffer> {
    try {
      yield* chunks;
    } catch (cause) {
      signal?.throwIfAborted();
      if (cause instanceof DropmeshError) throw cause;
      throw new DropmeshError('incomplete', `the reply of ${this.url} broke off`, cause);
    }
  }

  collect(answer: Answer, signal?: AbortSignal): Promise<Buffer> {
    const tooLarge = (): Error => new DropmeshError('bad_reply', `the reply of ${this.url} is too large`);
    return collect(this.#chunks(answer, signal), tooLarge);
  }
}
