import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { type Client, isSilence, wasNeverSent } from '../http/client/client.ts';
import type { Peer } from '../store/store.ts';

/** This process's connections to one peer, which may have several URLs. */
export class PeerConnections {
  readonly #client: Client;
  /** By URL: until when it is asked last, since it did not answer. */
  readonly #avoided = new Map<string, number>();
  #turn = 0;

  constructor(client: Client) {
    this.#client = client;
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
        return await call(this.#client, url);
      } catch (error) {
        if (!(error instanceof DropmeshError)) throw error;
        if (isSilence(error) || error.code === 'timeout') this.#avoided.set(url, performance.now() + limits.avoidUrlMs);
        if (urls.length === 0 || !wasNeverSent(error)) throw error;
      }
    }
  }
}
