import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { Client, isSilence, wasNeverSent } from '../http/client/client.ts';
import { Pool } from '../http/client/transport.ts';
import type { Peer } from '../store/store.ts';

interface Channel {
  client: Client;
  turn: number;
  /** By URL: until when it is asked last, since it did not answer. */
  avoided: Map<string, number>;
}

/** This process's connections to each peer. */
export class Channels {
  readonly #ownToken: string | undefined;
  readonly #channels = new Map<string, Channel>();

  constructor(ownToken?: string) {
    this.#ownToken = ownToken;
  }

  #channelTo({ name, settings: { token = this.#ownToken, pool } }: Peer): Channel {
    const channel = this.#channels.get(name) ?? {
      client: new Client(token, new Pool(pool)),
      turn: 0,
      avoided: new Map(),
    };
    this.#channels.set(name, channel);
    return channel;
  }

  /** Makes a call at the peer's next URL. Only a call that never left goes on to another: it cannot run twice. */
  async use<T>(peer: Peer, call: (client: Client, url: string) => Promise<T>): Promise<T> {
    if (peer.closed) throw new DropmeshError('peer_disabled', peer.closed);
    const channel = this.#channelTo(peer);
    const isAvoided = (url: string): number => Number((channel.avoided.get(url) ?? 0) > performance.now());
    const first = channel.turn++ % peer.urls.length;
    const urls = [...peer.urls.slice(first), ...peer.urls.slice(0, first)].sort((a, b) => isAvoided(a) - isAvoided(b));
    for (;;) {
      const url = urls.shift() as string;
      try {
        return await call(channel.client, url);
      } catch (error) {
        if (!(error instanceof DropmeshError)) throw error;
        if (isSilence(error) || error.code === 'timeout')
          channel.avoided.set(url, performance.now() + limits.avoidUrlMs);
        if (urls.length === 0 || !wasNeverSent(error)) throw error;
      }
    }
  }
}
