import { DropmeshError } from '../../base/errors.ts';
import { sha256 } from '../../protocol/file.ts';
import type { Right } from '../../protocol/service.ts';
import type { RequestContext } from './app.ts';

import { headerOf } from './body.ts';

export interface AccessOptions {
  token?: string;
  ingestTokens?: { producer: string; secret: string }[];
  readTokens?: string[];
  /** Without a token, answer under any host name and not only loopback's. */
  anyHost?: boolean;
}

export interface Caller {
  right: Right;
  /** The only producers that the caller may act as. Absent, it may act as any. */
  producers?: string[];
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

export function checkProducer({ producers }: Caller, producer: string): void {
  if (producers && !producers.includes(producer)) {
    throw new DropmeshError('forbidden', 'this token may not act as that producer');
  }
}

function secretOf(authorization = ''): string | undefined {
  const [, scheme, value = ''] = /^(bearer|basic) +(\S+)$/i.exec(authorization) ?? [];
  if (scheme?.toLowerCase() !== 'basic') return value || undefined;
  const pair = Buffer.from(value, 'base64').toString();
  return pair.slice(pair.indexOf(':') + 1);
}

export class Access {
  /** Keyed by hash, so that the time a lookup takes says nothing about a secret. */
  readonly #callers = new Map<string, Caller>();
  readonly #anyHost: boolean;

  constructor({ token, ingestTokens = [], readTokens = [], anyHost = false }: AccessOptions = {}) {
    this.#anyHost = anyHost;
    for (const secret of readTokens) this.#callers.set(sha256(secret), { right: 'read' });
    for (const { producer, secret } of ingestTokens) {
      const producers = [...(this.#callers.get(sha256(secret))?.producers ?? []), producer];
      this.#callers.set(sha256(secret), { right: 'send', producers });
    }
    if (token) this.#callers.set(sha256(token), { right: 'full' });
  }

  /** Every route but /health starts here, before it reads a body. */
  admit(c: RequestContext, right: Right): Caller {
    const host = headerOf(c, 'host') ?? new URL(c.req.url).host;
    const origin = headerOf(c, 'origin');
    // Also with tokens: a browser attaches a remembered Basic password to any page's request.
    if (origin !== undefined && origin.replace(/^https?:\/\//, '') !== host) {
      throw new DropmeshError('forbidden', 'requests from other web origins are refused');
    }
    if (this.#callers.size === 0) {
      // A page can point its own name at 127.0.0.1, but it cannot hide that name.
      if (this.#anyHost || isLoopback(host.replace(/:\d+$/, ''))) return { right: 'full' };
      throw new DropmeshError('forbidden', 'without a token, this node answers only to a loopback Host header');
    }
    const secret = secretOf(headerOf(c, 'authorization'));
    const caller = secret && this.#callers.get(sha256(secret));
    if (!caller) throw new DropmeshError('unauthorized', secret ? 'the token is not valid' : 'a token is required');
    if (caller.right === 'full' || caller.right === right) return caller;
    throw new DropmeshError('forbidden', `this token may only ${caller.right}`);
  }
}
