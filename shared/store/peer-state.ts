import { limits } from '../limits.ts';
import type { Holder } from '../protocol/reply.ts';
import { later, type Peer, type Store } from './store.ts';

/** Records an answer from a peer, if it says anything new. A new storeId voids all that was known to be held there. */
export async function notePeerAnswer(store: Store, peer: Peer, { node, storeId }: Holder): Promise<void> {
  const seenLately = peer.lastSeen && peer.lastSeen > later(store, -limits.probeEveryMs);
  if (peer.storeId === storeId && !peer.failures && seenLately) return;
  const state = { storeId, lastSeen: store.now, answersAs: node === peer.name ? undefined : node };
  await store.meta.replaceOne({ _id: `peer:${peer.name}` }, state, { upsert: true, ...store.lazily });
  Object.assign(peer, state, { failures: 0, lastError: undefined, retryAt: undefined });
}

/** Records which store a peer has, and nothing about its health. Undefined for a name that is no peer of ours. */
export async function noteStoreId(store: Store, { node, storeId }: Holder): Promise<Peer | undefined> {
  const peer = store.peers.find(({ name }) => name === node);
  if (peer && peer.storeId !== storeId) {
    await store.meta.updateOne({ _id: `peer:${node}` }, { $set: { storeId } }, { upsert: true, ...store.lazily });
    peer.storeId = storeId;
  }
  return peer;
}

/** The pause grows with the time that failures cost: a refused connection is retried at once, a hanging peer is not. */
export async function notePeerFailure(store: Store, peer: Peer, lastError: string, costMs: number): Promise<void> {
  const failures = (peer.failures ?? 0) + 1;
  const pauseMs = Math.min(costMs, limits.requestMs) * Math.min(failures, 5);
  const state = { failures, lastError, retryAt: later(store, costMs + pauseMs) };
  await store.meta.updateOne({ _id: `peer:${peer.name}` }, { $set: state }, { upsert: true, ...store.lazily });
  Object.assign(peer, state);
}

export function isBackedOff(store: Store, peer: Peer): boolean {
  return peer.retryAt !== undefined && peer.retryAt > store.now;
}

/** Always the same order, starting behind this node so that nodes share the load; failing peers come last. */
export function peersInOrder(store: Store): Peer[] {
  const rank = (peer: Peer): number => (peer.failures || peer.closed ? 2 : 0) + (peer.name > store.name ? 0 : 1);
  return store.peers.toSorted((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
}
