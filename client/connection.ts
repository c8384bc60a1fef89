import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import type { Readable } from 'node:stream';
import { createFetch } from 'ofetch';
import * as v from 'valibot';
import { DropmeshError, messageOf } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { check, integer } from '../shared/base/values.ts';
import { readReply, refusal } from '../shared/http/client/client.ts';
import { parseJson } from '../shared/protocol/json.ts';
import type { Abortable, ClientOptions } from './options.ts';

export type Query = Record<string, string | number | Date | undefined>;

interface Call extends Abortable {
  query?: Query;
  headers?: Record<string, string>;
  /** A stream, or what is to be sent as JSON. */
  body?: Readable | Record<string, unknown>;
  /** How much longer than usual the node may stay silent. */
  waitMs?: number;
}

/** As much of a Response as ofetch reads. */
interface Answer {
  status: number;
  body: IncomingMessage;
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

function searchOf(query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, value]): [string, string][] => {
    return value === undefined ? [] : [[name, value instanceof Date ? value.toISOString() : String(value)]];
  });
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : '';
}

/** Requests to one node, streamed both ways. Whatever the node or the network does wrong becomes a DropmeshError. */
export class Connection {
  readonly url: string;
  readonly timeoutMs: number;
  readonly #headers: Record<string, string>;
  readonly #fetch = createFetch({
    fetch: this.#exchange.bind(this) as unknown as typeof fetch,
    defaults: { retry: 0, ignoreResponseError: true, responseType: 'stream' },
  });

  constructor(options: ClientOptions) {
    const { url, token, timeoutMs } = check(Options, options);
    this.url = url;
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
    this.timeoutMs = timeoutMs;
  }

  /** Resolves with a 2xx reply, whose body the caller must read or destroy. */
  async open(method: string, path: string, { query = {}, headers, body, signal, waitMs }: Call): Promise<Answer> {
    const options = { method, headers: { ...this.#headers, ...headers }, body, signal, waitMs };
    const answer = (await this.#fetch.raw(this.url + path + searchOf(query), options).catch(({ cause }: Error) => {
      signal?.throwIfAborted();
      if (cause instanceof DropmeshError) throw cause;
      throw new DropmeshError(
        'unreachable',
        `cannot reach ${this.url}: ${messageOf(cause) || 'connection refused'}`,
        cause,
      );
    })) as unknown as Answer;
    if (answer.status >= 300) throw refusal(this.url, answer.status, await this.#collect(answer, signal));
    return answer;
  }

  async json<S extends v.GenericSchema>(
    schema: S,
    method: string,
    path: string,
    call: Call,
  ): Promise<v.InferOutput<S>> {
    const body = await this.#collect(await this.open(method, path, call), call.signal);
    return readReply(this.url, () => check(schema, parseJson(body)));
  }

  async *chunks({ body }: Answer, signal?: AbortSignal): AsyncGenerator<Buffer> {
    try {
      yield* body;
    } catch (cause) {
      signal?.throwIfAborted();
      if (cause instanceof DropmeshError) throw cause;
      throw new DropmeshError('incomplete', `the reply of ${this.url} broke off`, cause);
    }
  }

  async #collect(answer: Answer, signal?: AbortSignal): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let length = 0;
    for await (const chunk of this.chunks(answer, signal)) {
      length += chunk.length;
      if (length > limits.bodyBytes) throw new DropmeshError('bad_reply', `the reply of ${this.url} is too large`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  /** The fetch under ofetch. The built-in one has no limit on silence that we could set, and copies every byte. */
  #exchange(
    url: string,
    init: Pick<Call, 'signal' | 'waitMs'> & { method: string; headers: Headers; body?: Readable | string },
  ): Promise<Answer> {
    const { method, headers, body, signal, waitMs = 0 } = init;
    const timeout = this.timeoutMs + waitMs;
    return new Promise((resolve, reject) => {
      const options = { method, headers: Object.fromEntries(headers), signal, timeout };
      const request = (url.startsWith('https:') ? httpsRequest : httpRequest)(url, options);
      let response: IncomingMessage | undefined;
      request.on('error', reject).on('timeout', () => {
        const silence = new DropmeshError('timeout', `${this.url} was silent for ${timeout / 1000} s`);
        (response ?? request).destroy(silence);
      });
      request.on('response', (incoming) => {
        response = incoming;
        // A refusal may come before the body is out; the rest is then of no use to anyone.
        incoming.on('close', () => request.writableEnded || request.destroy());
        resolve({ status: incoming.statusCode ?? 0, body: incoming });
      });
      if (typeof body === 'object') body.on('error', (error) => request.destroy(error)).pipe(request);
      else request.end(body);
    });
  }
}
