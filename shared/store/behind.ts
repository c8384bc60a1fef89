import type { Filter } from 'mongodb';
import type { Behind } from '../protocol/listings.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { tickLeaseKey } from './lease.ts';
import { anyName, idIndex, missingIndex, pendingIndex } from './setup.ts';
import { majorityOf, type Peer, type Store } from './store.ts';

// Whether a store can speak for the mesh. It cannot while it may lack records, or lacks the bytes that they name.

/** How far the sweep has come with one peer. It is kept as a cursor of the tick's lease. */
export interface SweepCursor {
  storeId: string;
  after: string;
  /** Set for the first lap with a store, which runs to the end whatever it finds. */
  firstLap: boolean;
}

export function sweepCursorName(peer: string): string {
  return `sweep:${peer}`;
}

/** The peer's store with which this node's sweep has been through the whole catalogue, if any. */
export async function sweptWith(store: Store, { name }: Peer): Promise<string | undefined> {
  const lease = await store[core].leases.findOne({ _id: tickLeaseKey });
  const cursor = lease?.cursors?.[sweepCursorName(name)] as SweepCursor | undefined;
  return cursor?.firstLap ? undefined : cursor?.storeId;
}

export async function isEmpty(store: Store): Promise<boolean> {
  return (await store[core].files.findOne({ _id: anyName }, { hint: idIndex, projection: { _id: 1 } })) === null;
}

/** Whether there is a completion or a deletion that the peer has yet to be told of. */
export async function hasUntold(store: Store, { name }: Peer): Promise<boolean> {
  return (await store[core].files.findOne({ pending: name }, { hint: pendingIndex, projection: { _id: 1 } })) !== null;
}

/** Files that a peer holds whole, and that this store has never completed. */
export function missingFiles(peers: Peer[]): Filter<FileDoc> {
  const holders = { $in: peers.flatMap(({ storeId }) => storeId ?? []) };
  return { state: 'receiving', storedAt: { $exists: false }, holders };
}

/** Why this store may have no record of files that are older than it, if so. */
async function whyNew(store: Store): Promise<string | undefined> {
  if (store.outside) return store.outside === 'joining' ? 'it has not joined its mesh yet' : 'it is retired';
  const open: Peer[] = [];
  for (const peer of store.peers) if (!peer.comparedAt && !(await sweptWith(store, peer))) open.push(peer);
  // Peers that have never greeted are excused while the others make a majority, since one of those has each file.
  const enough = store.peers.length + 1 - open.length >= majorityOf(store) && open.every(({ protocol }) => !protocol);
  return enough ? undefined : `it has not compared its files with ${open.map(({ name }) => name).join(', ')} yet`;
}

/** Why this store's list of files is not the mesh's, as far as it knows. */
export async function whyBehind(store: Store): Promise<Behind | null> {
  const behind = (cause: Behind['cause'], why: string): Behind => ({
    cause,
    message: `node ${store.name} is behind: ${why}`,
  });
  const why = await whyNew(store);
  if (why) return behind('new', why);
  const ahead = store.peers.find(({ untold }) => untold);
  if (ahead) return behind('untold', `it has yet to hear the latest changes of node ${ahead.name}`);
  const missing = await store[core].files.findOne(missingFiles(store.peers), {
    hint: missingIndex,
    projection: { _id: 1 },
  });
  return missing && behind('missing', 'it has yet to fetch files that its peers hold');
}
