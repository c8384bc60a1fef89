import type { NodeContext } from '../../node/context.ts';
import { allFinished } from '../base/arrays.ts';
import { Link } from '../mesh/link.ts';
import { exchange } from '../replication/exchange.ts';
import type { Store } from '../store/store.ts';

/** Tells the peers of a tombstone that this store has. Returns how many distinct stores now have it. */
export async function spreadTombstone(node: NodeContext, store: Store, id: string): Promise<number> {
  const replies = await allFinished(
    store.peers.map((peer) => new Link(node, peer).attempt(store, (link) => exchange(store, link, [id]))),
  );
  return new Set([store.storeId, ...replies.flatMap((reply) => (reply?.deleted ? [reply.storeId] : []))]).size;
}
