import { DropmeshError } from '../errors.ts';
import { type ServiceClient, serviceClient } from '../http/rpc-client.ts';
import type { NodeContext } from '../node.ts';
import { type Part, packedBytesOf } from '../protocol/fragment.ts';
import { meshService } from '../protocol/mesh-service.ts';
import type { Reply } from '../protocol/reply.ts';
import { notePeerAnswer, notePeerFailure } from '../store/peer-state.ts';
import type { Peer, Store } from '../store/store.ts';

type Mesh = ServiceClient<typeof meshService>;
type Method = (...args: never[]) => Promise<unknown>;

/** Calls to one peer, for the length of one request. */
export class Link {
  readonly peer: Peer;
  readonly #node: NodeContext;
  readonly #signal: AbortSignal | undefined;

  constructor(node: NodeContext, peer: Peer, signal?: AbortSignal) {
    this.peer = peer;
    this.#node = node;
    this.#signal = signal;
  }

  /** Made when asked for, since most links only send. */
  get mesh(): Mesh {
    const methods = serviceClient(meshService, this.#node.client, this.peer.url, { signal: this.#signal });
    const timed = Object.entries<Method>(methods).map(([name, method]): [string, Method] => [
      name,
      (...args) => this.#node.metrics.timePeerCall(this.peer.name, name, () => method(...args)),
    ]);
    return Object.fromEntries(timed) as Mesh;
  }

  async send(store: Store, parts: Part[]): Promise<Reply> {
    const call = { query: { from: store.name, storeId: store.storeId }, signal: this.#signal };
    const { client, metrics } = this.#node;
    const { name: peer, url } = this.peer;
    const reply = await metrics.timePeerCall(peer, 'send', () => client.postBatch(url, '/sync-receive', parts, call));
    const bytes = packedBytesOf(parts);
    metrics.peerBytes.inc({ peer }, bytes);
    await notePeerAnswer(store, this.peer, reply);
    return reply;
  }

  /** Runs work that depends on the peer. If the peer fails it, that is recorded and the result is undefined. */
  async attempt<T>(store: Store, work: (link: Link) => Promise<T>): Promise<T | undefined> {
    const started = performance.now();
    try {
      return await work(this);
    } catch (error) {
      if (!(error instanceof DropmeshError) || this.#signal?.aborted) throw error;
      if (!this.peer.failures) this.#node.log.warn(`peer ${this.peer.name}: ${error.message}`);
      await notePeerFailure(store, this.peer, error.message, Math.round(performance.now() - started));
      return undefined;
    }
  }
}
