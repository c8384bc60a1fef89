import { allFinished } from '../base/arrays.ts';
import { DropmeshError, hasCode } from '../base/errors.ts';
import type { Absent } from '../protocol/access-keys.ts';
import type { Ability, Description, States } from '../protocol/mesh-service.ts';
import { readStates } from '../store/files.ts';
import { isAble, isHanging, peersInOrder } from '../store/peer-state.ts';
import type { Peer, Store } from '../store/store.ts';
import type { Uses } from './context.ts';
import type { Link } from './link.ts';

export interface Answers<T> {
  found: T[];
  /** The peers that did not answer. */
  silent: string[];
}

/** Asks the peers side by side. One that has just kept this node waiting in vain is passed over, as silent. */
export async function askAll<T>(
  node: Uses<'peers'>,
  store: Store,
  peers: Peer[],
  ask: (link: Link) => Promise<T>,
): Promise<Answers<T>> {
  // A process that was started without that function is not failing.
  const ifServed = (link: Link): Promise<T | undefined> =>
    ask(link).catch((error) => (hasCode(error, 'not_found') ? undefined : Promise.reject(error)));
  const answers = await allFinished(
    peers.map(async (peer) => (isHanging(store, peer) ? undefined : node.peers.link(peer).attempt(store, ifServed))),
  );
  return {
    found: answers.filter((answer) => answer !== undefined),
    silent: peers.filter((_, i) => answers[i] === undefined).map((peer) => peer.name),
  };
}

/** For a method that not every release has. */
export function unlessOlder<T>(call: Promise<T>): Promise<T | 'older'> {
  return call.catch((error) => (hasCode(error, 'unknown_method') ? 'older' : Promise.reject(error)));
}

/** Those of the peers that are known to run a release without this ability. */
export function lacking(peers: Peer[], ability: Ability): string[] {
  return peers.filter((peer) => peer.protocol && !isAble(peer, ability)).map(({ name }) => name);
}

/** Asks every peer for what not every release can do. */
export async function askRecent<T>(
  node: Uses<'peers'>,
  store: Store,
  ability: Ability,
  ask: (link: Link) => Promise<T>,
): Promise<{ found: T[] } & Absent> {
  const answers = await askAll(node, store, store.peers, async (link) => {
    return { name: link.peer.name, answer: await unlessOlder(ask(link)) };
  });
  const older = [
    ...answers.found.flatMap(({ name, answer }) => (answer === 'older' ? name : [])),
    ...lacking(store.peers, ability).filter((name) => answers.silent.includes(name)),
  ];
  return {
    found: answers.found.flatMap(({ answer }) => (answer === 'older' ? [] : [answer as T])),
    silent: answers.silent.filter((name) => !older.includes(name)),
    older,
  };
}

/** What each peer knows of a file. */
export async function askPeers(node: Uses<'peers'>, store: Store, id: string): Promise<Answers<Description>> {
  const { found, silent } = await askAll(node, store, peersInOrder(store), ({ mesh }) => mesh.describe({ id }));
  return { found: found.filter((description) => description !== null), silent };
}

/** Which of up to a page of files this store, and each of these peers that can say so, holds or has deleted. */
export async function askStates(node: Uses<'peers'>, store: Store, peers: Peer[], ids: string[]): Promise<States[]> {
  const able = peers.filter((peer) => isAble(peer, 'states'));
  const [own, { found }] = await Promise.all([
    readStates(store, ids),
    askAll(node, store, able, ({ mesh }) => mesh.states({ ids })),
  ]);
  return [own, ...found];
}

/** How many distinct stores hold a file whole, by their answers. */
export function copyCounter(answers: States[]): (id: string) => number {
  const stores = [...new Map(answers.map(({ storeId, complete }) => [storeId, new Set(complete)])).values()];
  return (id) => stores.filter((held) => held.has(id)).length;
}

export function notFound(silent: string[] = []): DropmeshError {
  const caveat = silent.length > 0 ? ` on the nodes that answered (${silent.join(', ')} did not)` : '';
  return new DropmeshError('not_found', `no file has this id${caveat}`);
}

/** The best description that any node has, this store's `local` one among them. */
export async function findBest(
  node: Uses<'peers'>,
  store: Store,
  id: string,
  local: Description | null,
): Promise<Description> {
  const { found, silent } = await askPeers(node, store, id);
  const best =
    found.find(({ info }) => info.state === 'deleted') ?? found.find(({ layout }) => layout) ?? local ?? found[0];
  if (!best) throw notFound(silent);
  return best;
}
