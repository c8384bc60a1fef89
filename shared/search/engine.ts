import { DropmeshError, type ErrorCode, messageOf } from '../base/errors.ts';
import { type Call, Client } from '../http/client/client.ts';
import type { ExternalAddress } from '../http/client/external-url.ts';

/** How OpenSearch and Elasticsearch describe a failure, of a request or of one item in it. */
export interface Fault {
  type?: string;
  reason?: string;
  caused_by?: Fault;
  root_cause?: Fault[];
}

export interface BulkResult {
  status: number;
  error?: Fault;
}

/** The lines of one action in a bulk request. */
export type Action = [command: object, document?: object];

interface Request extends Pick<Call, 'query' | 'timeoutMs'> {
  body?: object;
  /** In place of `body`: the lines of a bulk request. */
  lines?: unknown[];
  /** Failures of these types resolve with undefined. */
  unless?: string[];
  parse?(text: string): unknown;
}

export const noIndex = 'index_not_found_exception';
export const indexExists = 'resource_already_exists_exception';

export function reasonOf({ type, reason, caused_by: cause }: Fault): string {
  return [reason ?? type, cause && reasonOf(cause)].filter(Boolean).join(': ');
}

/** The part of the REST interface that OpenSearch and Elasticsearch share. It never retries. */
export class SearchEngine {
  readonly #address: ExternalAddress;
  readonly #client = new Client();

  constructor(address: ExternalAddress) {
    this.#address = address;
  }

  async request<T>(method: string, path: string, request: Request & { unless: string[] }): Promise<T | undefined>;
  async request<T>(method: string, path: string, request?: Request): Promise<T>;
  async request<T>(method: string, path: string, request: Request = {}): Promise<T | undefined> {
    const { origin, path: base, headers } = this.#address;
    const { lines, unless = [], parse = JSON.parse, query, timeoutMs } = request;
    const text = lines?.map((line) => `${JSON.stringify(line)}\n`).join('') ?? JSON.stringify(request.body) ?? '';
    const type = lines ? 'application/x-ndjson' : 'application/json';
    const call = { method, type, headers, query, timeoutMs, body: [Buffer.from(text)] };
    const { status, body } = await this.#client
      .exchange(origin, base.replace(/\/*(\?.*)?$/, '') + path, call)
      .catch((error) => {
        throw new DropmeshError('search_unavailable', `the index does not answer: ${messageOf(error)}`);
      });
    let reply: unknown;
    try {
      reply = parse(body.toString());
    } catch {
      throw this.#failure(`answered with status ${status}, and no JSON`);
    }
    if (status < 300) return reply as T;
    const { error = {} } = reply as { error?: Fault | string };
    const fault = typeof error === 'string' ? { reason: error } : (error.root_cause?.[0] ?? error);
    if (unless.includes(fault.type ?? String(status))) return undefined;
    throw this.#failure(
      `answered with status ${status}: ${reasonOf(fault)}`,
      status === 400 ? 'bad_request' : undefined,
    );
  }

  /** One result for each action. A write that is acknowledged is in the engine's own journal. */
  async bulk(actions: Action[], options?: Request['query']): Promise<BulkResult[]> {
    if (actions.length === 0) return [];
    const query = { filter_path: 'items.*.status,items.*.error,error', ...options };
    type Reply = { items: Record<string, BulkResult>[] };
    const reply = await this.request<Reply>('POST', '/_bulk', { lines: actions.flat(), query });
    const results = reply?.items?.flatMap((item) => Object.values(item));
    if (results?.length !== actions.length) throw this.#failure('did not answer for each action');
    return results;
  }

  #failure(what: string, code: ErrorCode = 'search_unavailable'): DropmeshError {
    return new DropmeshError(code, `the index at ${this.#address.origin} ${what}`);
  }
}
