import { allFinished } from '../collections.ts';
import { limits } from '../limits.ts';
import type { NodeContext } from '../node.ts';
import type { Description } from '../protocol/mesh-service.ts';
import { peersInOrder } from '../store/peer-state.ts';
import type { Store } from '../store/store.ts';
import { Link } from './link.ts';

export interface Answers {
  found: Description[];
  /** The peers that did not answer. */
  silent: string[];
}

/** What each peer knows of a file. */
export async function askPeers(node: NodeContext, store: Store, id: string): Promise<Answers> {
  const peers = peersInOrder(store);
  const answers = await allFinished(
    peers.map((peer) =>
      new Link(node, peer).attempt(store, ({ mesh }) => mesh.describe({ id }, { timeoutMs: limits.greetingMs })),
    ),
  );
  return {
    found: answers.filter((answer) => answer !== undefined && answer !== null),
    silent: peers.filter((_, i) => answers[i] === undefined).map((peer) => peer.name),
  };
}
