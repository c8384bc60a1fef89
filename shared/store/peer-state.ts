import { isDeepStrictEqual } from 'node:util';
import { limits } from '../base/limits.ts';
import type { Ability, Introduction } from '../protocol/mesh-service.ts';
import type { Holder } from '../protocol/reply.ts';
import { core } from './collections.ts';
import type { PeerState } from './documents.ts';
import { later, type Peer, peerNamed, type Store } from './store.ts';

/** Writes the fields that differ from what is known. One that is undefined is removed. */
async function save(store: Store, peer: Peer, state: PeerState): Promise<void> {
  const changes = Object.entries(state).filter(([key, value]) => !isDeepStrictEqual(peer[key as keyof Peer], value));
  if (changes.length === 0) return;
  const $unset = Object.fromEntries(
    changes.flatMap(([key, value]) => (value === undefined ? [[key, 1 as const]] : [])),
  );
  const update = { $set: Object.fromEntries(changes), $unset };
  await store[core].meta.updateOne({ _id: `peer:${peer.name}` }, update, { upsert: true, ...store.lazily });
  Object.assign(peer, state);
}

/** Records an answer from a peer, if it says anything new. A new storeId voids all that was known to be held there. */
export async function notePeerAnswer(store: Store, peer: Peer, { node, storeId }: Holder): Promise<void> {
  const seenLately = peer.lastSeen && peer.lastSeen > later(store, -limits.probeEveryMs);
  if (peer.storeId === storeId && !peer.failures && seenLately) return;
  const sound = { failures: undefined, lastError: undefined, retryAt: undefined };
  await save(store, peer, { storeId, lastSeen: store.now, answersAs: node === peer.name ? undefined : node, ...sound });
}

/** Records which store a peer has, and nothing about its health. Undefined for a name that is no peer of ours. */
export async function noteStoreId(store: Store, { node, storeId }: Holder): Promise<Peer | undefined> {
  const peer = store.peers.find(({ name }) => name === node);
  if (peer) await save(store, peer, { storeId });
  return peer;
}

/** Records what a peer says of itself in a greeting, whichever side has called. */
export async function noteIntroduction(store: Store, name: string, introduction: Introduction): Promise<void> {
  const peer = peerNamed(store, name);
  if (!peer) return;
  const { storeId, protocol, abilities, untold, empty, sweptWith } = introduction;
  await save(store, peer, { storeId, protocol, abilities, untold });
  if (empty || sweptWith === store.storeId) await noteCompared(store, peer);
}

export function noteCompared(store: Store, peer: Peer): Promise<void> {
  return save(store, peer, { comparedAt: peer.comparedAt ?? store.now });
}

/** False too for a peer that has not greeted yet. */
export function isAble({ abilities }: Peer, ability: Ability): boolean {
  return abilities?.includes(ability) ?? false;
}

/** The pause grows with the time that failures cost: a refused connection is retried at once, a hanging peer is not. */
export async function notePeerFailure(store: Store, peer: Peer, lastError: string, costMs: number): Promise<void> {
  const failures = (peer.failures ?? 0) + 1;
  const pauseMs = Math.min(costMs, limits.requestMs) * Math.min(failures, 5);
  await save(store, peer, { failures, lastError, retryAt: later(store, costMs + pauseMs) });
}

/** Whether the peer is to be left alone, for more than `ms` from now. */
export function isBackedOff(store: Store, peer: Peer, ms = 0): boolean {
  return peer.retryAt !== undefined && peer.retryAt > later(store, ms);
}

/** Whether it has just kept this node waiting in vain, so that no request should wait for it again. */
export function isHanging(store: Store, peer: Peer): boolean {
  return isBackedOff(store, peer, limits.briefMs);
}

/** Always the same order, starting behind this node so that nodes share the load; failing peers come last. */
export function peersInOrder(store: Store): Peer[] {
  const rank = (peer: Peer): number => (peer.failures || peer.closed ? 2 : 0) + (peer.name > store.name ? 0 : 1);
  return store.peers.toSorted((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
}
