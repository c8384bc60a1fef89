import type * as v from 'valibot';
import { DropmeshError, hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { type Call, type Client, isSilence, readJsonReply, wasNeverSent } from '../http/client/client.ts';
import { type PackedCall, type ServiceClient, serviceClient } from '../http/client/rpc.ts';
import { type Part, packedBytesOf } from '../protocol/fragment.ts';
import { meshService } from '../protocol/mesh-service.ts';
import type { Reply } from '../protocol/reply.ts';
import type { Service } from '../protocol/service.ts';
import { notePeerAnswer, notePeerFailure } from '../store/peer-state.ts';
import type { Peer, Store } from '../store/store.ts';
import type { Uses } from './context.ts';

/** This process's connections to one peer, which may have several URLs. */
export class PeerConnections {
  readonly #client: Client;
  /** With the old token, and until when that goes first, since the peer has refused the new one. */
  readonly #oldClient: Client | undefined;
  #oldUntil = 0;
  /** By URL: until when it is asked last, since it did not answer. */
  readonly #avoided = new Map<string, number>();
  #turn = 0;

  constructor(client: Client, oldClient?: Client) {
    this.#client = client;
    this.#oldClient = oldClient;
  }

  /** While the mesh changes its token, a peer may know either one alone. A call that it refuses has not run. */
  async #withEitherToken<T>(call: (client: Client) => Promise<T>): Promise<T> {
    if (!this.#oldClient) return call(this.#client);
    const oldFirst = this.#oldUntil > performance.now();
    try {
      return await call(oldFirst ? this.#oldClient : this.#client);
    } catch (error) {
      if (!hasCode(error, 'unauthorized')) throw error;
      this.#oldUntil = oldFirst ? 0 : performance.now() + limits.avoidUrlMs;
      return call(oldFirst ? this.#client : this.#oldClient);
    }
  }

  /** Makes a call at the peer's next URL. Only a call that never left goes on to another: it cannot run twice. */
  async use<T>(peer: Peer, call: (client: Client, url: string) => Promise<T>): Promise<T> {
    if (peer.closed) throw new DropmeshError('peer_disabled', peer.closed);
    const isAvoided = (url: string): number => Number((this.#avoided.get(url) ?? 0) > performance.now());
    const first = this.#turn++ % peer.urls.length;
    const urls = [...peer.urls.slice(first), ...peer.urls.slice(0, first)].sort((a, b) => isAvoided(a) - isAvoided(b));
    for (;;) {
      const url = urls.shift() as string;
      try {
        return await this.#withEitherToken((client) => call(client, url));
      } catch (error) {
        if (!(error instanceof DropmeshError)) throw error;
        if (isSilence(error) || error.code === 'timeout') this.#avoided.set(url, performance.now() + limits.avoidUrlMs);
        if (urls.length === 0 || !wasNeverSent(error)) throw error;
      }
    }
  }
}

type Observers = Uses<'log' | 'metrics'> & { name: string };

/** Calls to one peer, for the length of one request. */
export class Link {
  readonly peer: Peer;
  readonly #node: Observers;
  readonly #connections: PeerConnections;
  readonly #signal: AbortSignal | undefined;
  /** The errors of this link's calls, as against those of this node's own work in between. */
  readonly #failures = new WeakSet<object>();
  #mesh: ServiceClient<typeof meshService> | undefined;

  constructor(node: Observers, connections: PeerConnections, peer: Peer, signal?: AbortSignal) {
    this.peer = peer;
    this.#node = node;
    this.#connections = connections;
    this.#signal = signal;
  }

  /** Made when asked for, since most links only send. */
  get mesh(): ServiceClient<typeof meshService> {
    this.#mesh ??= this.service(meshService);
    return this.#mesh;
  }

  service<S extends Service>(service: S): ServiceClient<S> {
    return serviceClient(service, (call, options) => this.call(call, options, call.method));
  }

  /** Resolves with the encoded result. The name of a call that is only passed on is no fit `label` for a metric. */
  call(packed: PackedCall, options: Pick<Call, 'timeoutMs' | 'signal' | 'headers'>, label: string): Promise<Buffer> {
    const { timeoutMs = this.peer.settings.timeoutMs, signal = this.#signal, headers } = options;
    // The peer picks its limit on the bandwidth by this.
    const query = label === 'pull' ? { from: this.#node.name } : undefined;
    return this.#timed(label, (client, url) => client.call(url, packed, { timeoutMs, signal, headers, query }));
  }

  /** Reads one of the routes that people use. */
  get<S extends v.GenericSchema>(
    schema: S,
    path: string,
    query: Call['query'],
    timeoutMs = this.peer.settings.timeoutMs,
  ): Promise<v.InferOutput<S>> {
    return this.#timed(path.slice(1), async (client, url) => {
      const body = await client.post(url, path, { method: 'GET', query, timeoutMs, signal: this.#signal });
      return readJsonReply(url, schema, body);
    });
  }

  async #timed<T>(label: string, call: (client: Client, url: string) => Promise<T>): Promise<T> {
    try {
      return await this.#node.metrics.timePeerCall(this.peer.name, label, () => this.#connections.use(this.peer, call));
    } catch (error) {
      if (error instanceof DropmeshError) this.#failures.add(error);
      throw error;
    }
  }

  async send(store: Store, parts: Part[]): Promise<Reply> {
    const { name: peer, settings } = this.peer;
    const call = {
      query: { from: store.name, storeId: store.storeId },
      timeoutMs: settings.timeoutMs,
      signal: this.#signal,
    };
    const reply = await this.#timed('send', (client, url) => client.postBatch(url, '/sync-receive', parts, call));
    this.#node.metrics.peerBytes.inc({ peer }, packedBytesOf(parts));
    await notePeerAnswer(store, this.peer, reply);
    return reply;
  }

  /** Runs work that depends on the peer. If the peer fails it, that is recorded and the result is undefined. */
  async attempt<T>(store: Store, work: (link: Link) => Promise<T>): Promise<T | undefined> {
    if (this.peer.closed) return undefined;
    const started = performance.now();
    try {
      return await work(this);
    } catch (error) {
      if (!(error instanceof DropmeshError) || this.#signal?.aborted) throw error;
      if (!this.#failures.has(error) && error.code !== 'bad_reply') throw error;
      if (!this.peer.failures) this.#node.log.warn(`peer ${this.peer.name}: ${error.message}`);
      await notePeerFailure(store, this.peer, error.message, Math.round(performance.now() - started));
      return undefined;
    }
  }
}
