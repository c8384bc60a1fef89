import { scryptSync } from 'node:crypto';
import { isIP } from 'node:net';
import { DropmeshError } from '../../base/errors.ts';
import type { KeyInfo, KeyRecord } from '../../protocol/access-keys.ts';
import type { Actor } from '../../protocol/audit.ts';
import { type FileKey, sha256 } from '../../protocol/file.ts';
import { isRunList } from '../../protocol/runs.ts';
import { inScope, isLimited, type KeyScope, scopeOf } from '../../protocol/scope.ts';
import { type Right, rights } from '../../protocol/service.ts';
import type { FileMention } from '../../protocol/status.ts';
import { isLoopback } from '../loopback.ts';
import { isInNetworks } from '../networks.ts';
import type { RequestContext } from './app.ts';
import { headerOf } from './body.ts';
import { openSession, sessionCookieOf, startSession } from './session.ts';
import { hmac } from './signature.ts';

export interface AccessOptions {
  token?: string;
  /** Stands for the full token while a mesh changes over to a new one. */
  oldToken?: string;
  ingestTokens?: { producer: string; secret: string }[];
  readTokens?: string[];
  /** Without a token, answer under any host name and not only loopback's. */
  anyHost?: boolean;
  /** Take a caller's address from X-Forwarded-For. */
  trustProxy?: boolean;
  /** The networks that may post hex envelopes without a token. */
  hexFrom?: string[];
}

type Key = KeyRecord & Pick<KeyInfo, 'state'>;

/** What a node adds to the tokens. */
export interface AccessHooks {
  findKey(secret: string): Promise<Key | undefined>;
  findKeysNamed(name: string): Promise<Key[]>;
  onRefusal(actor: Actor, cause: string, file?: FileMention): void;
  onOldToken(): void;
}

export interface Caller extends KeyScope {
  /** For the audit: a key's name, or a token's kind in brackets. */
  name: string;
  can: readonly Right[];
  key?: KeyRecord;
}

/** What a route or a service asks of its callers. */
export interface Demand {
  right: Right | 'any';
  scoped?: boolean;
}

const anyone: Caller = { name: '(no token)', can: rights };
const fullToken: Caller = { name: '(full)', can: rights };
const oldToken: Caller = { name: '(old token)', can: rights };

export function checkProducer({ producers }: KeyScope, producer: string): void {
  if (producers && !producers.includes(producer)) {
    throw new DropmeshError('forbidden', 'this token may not act as that producer');
  }
}

export function checkOwnName(file: Pick<FileKey, 'filename'>): void {
  if (isRunList(file)) throw new DropmeshError('bad_request', 'this name is kept for the list of a run');
}

export function checkSendable(scope: KeyScope, file: Pick<FileKey, 'producer' | 'filename'>): void {
  checkProducer(scope, file.producer);
  checkOwnName(file);
  // Without the prefix itself, since the message may have to fit a header.
  if (!inScope(scope, file)) throw new DropmeshError('forbidden', "this name does not start with the key's prefix");
}

export function checkRight({ can, key }: Caller, right: Demand['right']): void {
  if (right === 'any' || can.includes(right)) return;
  if (!key) throw new DropmeshError('forbidden', `this token may only ${can.join()}`);
  const cause =
    right === 'full' ? 'this needs the full token, and no key will do' : `this key lacks the right ${right}`;
  throw new DropmeshError('forbidden', cause);
}

/** A session comes before Basic, since a browser goes on sending a password that it was once given. */
export function credentialOf(c: RequestContext): { secret?: string; cookie?: string } {
  const [, scheme, value = ''] = /^(bearer|basic) +(\S+)$/i.exec(headerOf(c, 'authorization') ?? '') ?? [];
  if (scheme?.toLowerCase() === 'bearer') return { secret: value };
  const cookie = sessionCookieOf(c);
  if (cookie) return { cookie };
  const pair = Buffer.from(value, 'base64').toString();
  return { secret: pair.slice(pair.indexOf(':') + 1) };
}

export class Access {
  /** Keyed by hash, so that the time a lookup takes says nothing about a secret. */
  readonly #tokens = new Map<string, Caller>();
  readonly #signingKeys = new Map<Caller, Buffer>();
  readonly #callerNames = new WeakMap<RequestContext, string>();
  readonly #options: AccessOptions;
  readonly #hooks: AccessHooks | undefined;

  constructor(options: AccessOptions = {}, hooks?: AccessHooks) {
    const { token, ingestTokens = [], readTokens = [] } = options;
    this.#options = options;
    this.#hooks = hooks;
    for (const secret of readTokens) this.#tokens.set(sha256(secret), { name: '(read)', can: ['read'] });
    for (const { producer, secret } of ingestTokens) {
      const producers = [...(this.#tokens.get(sha256(secret))?.producers ?? []), producer];
      this.#tokens.set(sha256(secret), { name: '(ingest)', can: ['send'], producers });
    }
    if (options.oldToken) this.#tokens.set(sha256(options.oldToken), oldToken);
    if (token) this.#tokens.set(sha256(token), fullToken);
  }

  /** Whether anyone may do anything. */
  get isOpen(): boolean {
    return this.#tokens.size === 0;
  }

  /** Every route but /health starts here, before it reads a body. Only a key has to wait for the store. */
  admit(c: RequestContext, demand: Demand): Caller | Promise<Caller> {
    const host = headerOf(c, 'host') ?? new URL(c.req.url).host;
    const origin = headerOf(c, 'origin');
    // Also with tokens: a browser attaches a remembered Basic password to any page's request.
    if (origin !== undefined && origin.replace(/^https?:\/\//, '') !== host) {
      throw new DropmeshError('forbidden', 'requests from other web origins are refused');
    }
    if (this.isOpen) {
      // A page can point its own name at 127.0.0.1, but it cannot hide that name.
      if (this.#options.anyHost || isLoopback(host.replace(/:\d+$/, ''))) return anyone;
      throw new DropmeshError('forbidden', 'without a token, this node answers only to a loopback Host header');
    }
    const { cookie, secret = cookie && openSession(this.#sessionKey, cookie) } = credentialOf(c);
    if (!secret) throw new DropmeshError('unauthorized', 'a token is required');
    const caller = this.#tokens.get(sha256(secret));
    if (!caller) return this.#admitKey(c, secret, demand);
    if (caller === oldToken) this.#hooks?.onOldToken();
    if (cookie) this.#callerNames.set(c, caller.name);
    checkRight(caller, demand.right);
    return caller;
  }

  /** For the hex routes, whose Java clients cannot send a token. Only a browser sends an Origin. */
  admitHex(c: RequestContext, demand: Demand & { right: Right }): Caller | Promise<Caller> {
    const { hexFrom = [] } = this.#options;
    const isPlain = hexFrom.length > 0 && !headerOf(c, 'authorization') && !headerOf(c, 'origin');
    return isPlain && isInNetworks(this.#addressOf(c) ?? '', hexFrom)
      ? { name: '(hex)', can: [demand.right] }
      : this.admit(c, demand);
  }

  async #admitKey(c: RequestContext, secret: string, demand: Demand): Promise<Caller> {
    const key = await this.#hooks?.findKey(secret);
    if (!key) throw new DropmeshError('unauthorized', 'the token is not valid');
    return this.#callerOf(c, key, demand);
  }

  get #sessionKey(): Buffer {
    return hmac(this.signingKeyOf(fullToken), 'session');
  }

  /** For a request that was admitted. A session cannot prolong itself. */
  signIn(c: RequestContext): void {
    const { secret } = credentialOf(c);
    if (!this.#options.token) throw new DropmeshError('conflict', 'this node has no token, and needs no sign-in');
    if (!secret) throw new DropmeshError('unauthorized', 'a token is required');
    startSession(c, this.#sessionKey, secret);
  }

  /** What signs for the caller. Every node can work it out, for as long as it honours that key or token. */
  signingKeyOf(caller: Caller): Buffer {
    if (caller.key) return Buffer.from(caller.key._id, 'hex');
    const [hash = ''] = [...this.#tokens].find(([, known]) => known === caller) ?? [];
    // Slow on purpose: a token may be guessable, and whoever has a link can try guesses against its signature.
    const key = this.#signingKeys.get(caller) ?? scryptSync(hash, 'dropmesh link', 32);
    this.#signingKeys.set(caller, key);
    return key;
  }

  /** For a request that has a signature in place of a secret. `keyName` is null if a token has made that. */
  async admitSigned(
    c: RequestContext,
    demand: Demand & { right: Right },
    keyName: string | null,
    isSignedWith: (signingKey: Buffer) => boolean,
  ): Promise<Caller | 'unknown' | 'mismatch'> {
    if (keyName === null) {
      const signers = this.isOpen ? [await this.admit(c, demand)] : [...this.#tokens.values()];
      return (
        signers.find((one) => one.can.includes(demand.right) && isSignedWith(this.signingKeyOf(one))) ?? 'mismatch'
      );
    }
    const keys = (await this.#hooks?.findKeysNamed(keyName)) ?? [];
    const key = keys.find(({ _id }) => isSignedWith(Buffer.from(_id, 'hex')));
    if (key) return this.#callerOf(c, key, demand);
    return keys.length > 0 ? 'mismatch' : 'unknown';
  }

  #callerOf(c: RequestContext, key: Key, { right, scoped }: Demand): Caller {
    this.#callerNames.set(c, key.name);
    if (key.state !== 'active') throw new DropmeshError('unauthorized', `the key ${key.name} is ${key.state}`);
    const caller = { name: key.name, can: key.can, ...scopeOf(key), key };
    checkRight(caller, right);
    if (!scoped && isLimited(key))
      throw new DropmeshError('forbidden', 'this concerns the whole node, and this key is limited to some files');
    return caller;
  }

  #addressOf(c: RequestContext): string | null {
    // The last entry is the proxy's own word. The others are the caller's.
    const forwarded = this.#options.trustProxy && c.req.header('x-forwarded-for')?.split(',').at(-1)?.trim();
    const address = forwarded && isIP(forwarded) ? forwarded : (c.env?.incoming ?? c.env)?.socket?.remoteAddress;
    return address?.replace(/^::ffff:/, '') ?? null;
  }

  actorOf(c: RequestContext, { name }: Caller): Actor {
    return { key: name, address: this.#addressOf(c) };
  }

  /** Every refusal for lack of a token, a right or a scope passes here. */
  noteRefusal(c: RequestContext, cause: string, file?: FileMention): void {
    const key = this.#callerNames.get(c) ?? this.#tokens.get(sha256(credentialOf(c).secret ?? ''))?.name ?? null;
    // The route's pattern and not its path, which is the caller's own text and could make each refusal a new kind.
    // Hono's routePath() fails on a request from another copy of Hono, such as that of an app that mounts our routes.
    const route = c.req.routePath.replace(/\{.*\}/, '');
    // That is how the console learns that it has to ask for a token.
    if (route.endsWith('/session') && c.req.method === 'GET' && !c.req.header('authorization')) return;
    this.#hooks?.onRefusal({ key, address: this.#addressOf(c) }, `${c.req.method} ${route}: ${cause}`, file);
  }
}
