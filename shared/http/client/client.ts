import * as v from 'valibot';
import { DropmeshError, type ErrorCode, hasCode } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { check } from '../../base/values.ts';
import { batchType, encodeBatch } from '../../protocol/batch.ts';
import type { Part } from '../../protocol/fragment.ts';
import { parseJson } from '../../protocol/json.ts';
import { asBuffer, msgpackType } from '../../protocol/msgpack.ts';
import { ErrorBody, Reply } from '../../protocol/reply.ts';
import { takesSegments } from '../../protocol/segments.ts';
import { pathOfCall } from '../../protocol/service.ts';
import { HealthProbe } from './health-probe.ts';
import type { PackedCall } from './rpc.ts';
import { Segmenter, type WholeAnswer } from './segments.ts';
import { collect, commonPool, type Outgoing, type Pool, send, unreachable } from './transport.ts';

const silence = 'no answer';
const unsent = 'no connection';

/** Whether the node was not there, as against one that was slow, or passed on the failure of a call of its own. */
export function isSilence({ cause }: Error): boolean {
  return cause === silence || cause === unsent;
}

export function wasNeverSent({ cause }: Error): boolean {
  return cause === unsent;
}

export interface Call extends Pick<Outgoing, 'method' | 'headers' | 'query' | 'signal'> {
  body?: Buffer[];
  type?: string;
  /** It starts anew with each byte of the reply, and while a limit on the bandwidth holds the body back. */
  timeoutMs?: number;
}

async function fetchWhole(url: string, request: Outgoing): Promise<WholeAnswer> {
  const { status, chunks } = await send(url, request);
  return { status, body: await collect(chunks, () => new Error('the reply is too large'), request.onSlice) };
}

/** The one way in which our parts call a node, or another server. It never retries: its callers keep their own retry state. */
export class Client {
  readonly #headers: Record<string, string>;
  readonly #pool: Pool;
  readonly #probe = new HealthProbe((url, signal) => fetchWhole(`${url}/health`, { pool: this.#pool, signal }));
  readonly #segmenters = new Map<string, Segmenter>();

  constructor(token?: string, pool: Pool = commonPool) {
    this.#pool = pool;
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
  }

  /** Resolves with the body of a 2xx reply. Anything else becomes a DropmeshError, with the node's own code. */
  async post(url: string, path: string, call: Call = {}): Promise<Buffer> {
    const post = (body = call.body, headers?: Call['headers']): Promise<WholeAnswer> =>
      this.exchange(url, path, { ...call, body, headers: { ...call.headers, ...headers } }, this.#probe);
    const segmenter = this.#segmenters.get(url) ?? new Segmenter();
    this.#segmenters.set(url, segmenter);
    const { status, body } = await (call.body && takesSegments(path) ? segmenter.send(call.body, post) : post());
    if (status >= 300) throw refusal(url, status, body);
    return body;
  }

  /** Resolves with a reply of any status. Errors name `url` and never `path`, which may hold a secret. */
  async exchange(url: string, path: string, call: Call, probe?: HealthProbe): Promise<WholeAnswer> {
    const { method = 'POST', body: pieces = [], query, timeoutMs = limits.requestMs, signal } = call;
    signal?.throwIfAborted();
    const attempt = new AbortController();
    const abandon = (): void => attempt.abort(signal?.reason);
    signal?.addEventListener('abort', abandon);
    const deadline = setTimeout(() => {
      attempt.abort(new DropmeshError('timeout', `${url} did not answer within ${timeoutMs / 1000} s`));
    }, timeoutMs);
    const unwatch = probe?.watch(url, () =>
      attempt.abort(new DropmeshError('timeout', `${url} stopped answering`, silence)),
    );
    try {
      const headers = { ...this.#headers, 'content-type': call.type ?? 'application/octet-stream', ...call.headers };
      const request = {
        method,
        headers,
        query,
        pieces,
        onSlice: () => void deadline.refresh(),
        pool: this.#pool,
        signal: attempt.signal,
      };
      return await fetchWhole(url + path, request);
    } catch (error) {
      if (attempt.signal.aborted) throw attempt.signal.reason;
      if (error instanceof DropmeshError) throw error;
      throw unreachable(url, error, hasCode(error, 'ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN') ? unsent : silence);
    } finally {
      clearTimeout(deadline);
      unwatch?.();
      signal?.removeEventListener('abort', abandon);
    }
  }

  /** Resolves with the encoded result of a service's method. */
  call(url: string, { service, method, input }: PackedCall, call: Call): Promise<Buffer> {
    return this.post(url, pathOfCall(service, method), { ...call, body: [asBuffer(input)], type: msgpackType });
  }

  async postBatch(url: string, path: '/ingest' | '/sync-receive', parts: Part[], call: Call): Promise<Reply> {
    const body = await this.post(url, path, { ...call, body: encodeBatch(parts), type: batchType });
    const reply = readJsonReply(url, Reply, body);
    if (reply.files.length === parts.length && parts.every((part, i) => reply.files[i]?.id === part.id)) return reply;
    throw new DropmeshError('bad_reply', `${url} answered about other files than it was sent`);
  }
}

export function readReply<T>(url: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new DropmeshError('bad_reply', `${url} did not answer like a dropmesh node`, cause);
  }
}

export function readJsonReply<S extends v.GenericSchema>(url: string, schema: S, body: Buffer): v.InferOutput<S> {
  return readReply(url, () => check(schema, parseJson(body)));
}

// For replies without our error body: a gateway's own, and the hex routes' KO.
const codeByStatus: Record<number, ErrorCode> = {
  401: 'unauthorized',
  403: 'forbidden',
  409: 'conflict',
  410: 'deleted',
  413: 'too_large',
  504: 'timeout',
  507: 'store_full',
};

const meaningByStatus: Record<number, string> = {
  407: ': the proxy wants a user and a password in its URL',
  413: ': a proxy takes no body this large; raise its limit, or upgrade the node',
};

export function refusal(url: string, status: number, body: Buffer): DropmeshError {
  try {
    const { error } = check(v.object({ error: ErrorBody }), parseJson(body));
    return new DropmeshError(error.code, `${url}: ${error.message}`);
  } catch {
    const cause = status >= 502 && status <= 504 ? silence : undefined;
    return new DropmeshError(
      codeByStatus[status] ?? 'bad_reply',
      `${url} answered with status ${status}${meaningByStatus[status] ?? ''}`,
      cause,
    );
  }
}
