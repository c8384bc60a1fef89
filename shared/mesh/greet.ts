import { allFinished } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { abilities, type Greeting, type Introduction, protocolVersion } from '../protocol/mesh-service.ts';
import { digestOfIds, readAccessIds } from '../store/access-keys.ts';
import { hasUntold, isEmpty, sweptWith } from '../store/behind.ts';
import { mergeRoster } from '../store/members.ts';
import { noteIntroduction } from '../store/peer-state.ts';
import type { Store } from '../store/store.ts';
import { peerNamed } from '../store/store.ts';
import type { Uses } from './context.ts';
import type { Link } from './link.ts';
import { syncKeys } from './sync-keys.ts';

/** What this node says of itself to the node with that name. */
export async function introduce(store: Store, name: string | undefined): Promise<Introduction> {
  const peer = peerNamed(store, name);
  const untold = peer !== undefined && (await hasUntold(store, peer));
  return {
    node: store.name,
    storeId: store.storeId,
    members: store.roster,
    protocol: protocolVersion,
    abilities: [...abilities],
    empty: peer !== undefined && !untold && (await isEmpty(store)),
    sweptWith: peer && (await sweptWith(store, peer)),
    untold,
    keys: digestOfIds(await readAccessIds(store)),
  };
}

/** Announces this node to a peer. Each learns the other's store, what it can do, and the members and keys that it knows. */
export async function greet(store: Store, link: Link, own?: Introduction): Promise<Greeting> {
  const introduction = own ?? (await introduce(store, link.peer.name));
  const greeting = await link.mesh.greet(introduction);
  await noteIntroduction(store, link.peer.name, greeting);
  await mergeRoster(store, greeting.members, greeting.node);
  if (greeting.keys && greeting.keys !== introduction.keys) await syncKeys(store, link);
  return greeting;
}

/** Greets every peer now, without waiting for a tick. Resolves with the names of those that did not answer. */
export async function greetAll(node: Uses<'database' | 'peers' | 'stopping'>): Promise<string[]> {
  const store = await node.database.open();
  const silent = await allFinished(
    store.peers.map((peer) =>
      greet(store, node.peers.link(peer, node.stopping)).then(
        () => [],
        (error) => (error instanceof DropmeshError ? [peer.name] : Promise.reject(error)),
      ),
    ),
  );
  return silent.flat();
}
