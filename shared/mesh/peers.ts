import { DropmeshError } from '../base/errors.ts';
import { Client } from '../http/client/client.ts';
import { Pool } from '../http/client/transport.ts';
import { type AllPeerSettings, settingsOf } from '../store/members.ts';
import { type Peer, type PeerAddress, type PeerSettings, peerNamed, type Store } from '../store/store.ts';
import type { Uses } from './context.ts';
import { Link, PeerConnections } from './link.ts';

interface PeersOptions extends Uses<'log' | 'metrics'> {
  name: string;
  settings: AllPeerSettings;
  /** This node's full token, and where this process reaches its own node, if it knows. */
  token?: string;
  oldToken?: string;
  url?: string;
}

/** The one client for calls to other nodes. */
export class Peers {
  readonly #options: PeersOptions;
  readonly #connections = new Map<string, PeerConnections>();

  constructor(options: PeersOptions) {
    this.#options = options;
  }

  settingsOf(name: string): PeerSettings {
    return settingsOf(this.#options.settings, name);
  }

  #connect({ token = this.#options.token, pool: size, proxy, bandwidth }: PeerSettings): PeerConnections {
    const [pool, { oldToken }] = [new Pool({ proxied: proxy, bandwidth }, size), this.#options];
    // A peer with a token of its own is never shown one of ours.
    const mayBeOld = oldToken && token === this.#options.token;
    return new PeerConnections(new Client(token, pool), mayBeOld ? new Client(oldToken, pool) : undefined);
  }

  link(peer: Peer, signal?: AbortSignal): Link {
    const connections = this.#connections.get(peer.name) ?? this.#connect(peer.settings);
    this.#connections.set(peer.name, connections);
    return new Link(this.#options, connections, peer, signal);
  }

  /** To the member with this name, which may be this node itself. */
  linkByName(store: Store, name: string, signal?: AbortSignal): Link {
    const { url } = this.#options;
    // A node calls itself with its own token, whatever it shows to its peers.
    if (name === store.name && url)
      return this.link(
        { name, urls: [url], settings: { ...this.settingsOf(name), token: undefined, bandwidth: undefined } },
        signal,
      );
    const peer = peerNamed(store, name);
    if (!peer) throw new DropmeshError('unknown_node', `node ${store.name} knows no node named ${name}`);
    return this.link(peer, signal);
  }

  /** To a node that is no peer yet. */
  linkByAddress(address: PeerAddress, signal?: AbortSignal): Link {
    return this.link({ ...address, settings: this.settingsOf(address.name) }, signal);
  }
}
