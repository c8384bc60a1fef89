import { allFinished } from '../collections.ts';
import { DropmeshError } from '../errors.ts';
import { limits } from '../limits.ts';
import type { NodeContext } from '../node.ts';
import type { Greeting } from '../protocol/mesh-service.ts';
import { mergeRoster } from '../store/members.ts';
import { noteStoreId } from '../store/peer-state.ts';
import type { Store } from '../store/store.ts';
import { Link } from './link.ts';

/** Announces this node to a peer. Each learns the other's store, and the members that the other knows. */
export async function greet(store: Store, link: Link): Promise<Greeting> {
  const own = { node: store.name, storeId: store.storeId, members: store.roster };
  const greeting = await link.mesh.greet(own, { timeoutMs: limits.greetingMs });
  await noteStoreId(store, { node: link.peer.name, storeId: greeting.storeId });
  await mergeRoster(store, greeting.members, greeting.node);
  return greeting;
}

/** Greets every peer now, without waiting for a tick. Resolves with the names of those that did not answer. */
export async function greetAll(node: NodeContext): Promise<string[]> {
  const store = await node.database.open();
  const silent = await allFinished(
    store.peers.map((peer) =>
      greet(store, new Link(node, peer, node.stopping)).then(
        () => [],
        (error) => (error instanceof DropmeshError ? [peer.name] : Promise.reject(error)),
      ),
    ),
  );
  return silent.flat();
}
