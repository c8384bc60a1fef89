import type { Link } from '../mesh/link.ts';
import { merge, readEntries } from '../store/catalogue.ts';
import { noteStoreId } from '../store/peer-state.ts';
import type { Store } from '../store/store.ts';

export interface Exchanged {
  storeId: string;
  /** The ids of which either side learnt something. */
  changed: string[];
  /** How many of the files the peer now has a tombstone for. */
  deleted: number;
}

/** Both stores tell each other what they know of these files. Every change of state travels this way. */
export async function exchange(store: Store, link: Link, ids: string[]): Promise<Exchanged> {
  const { entries, sent } = await readEntries(store, ids);
  const reply = await link.mesh.exchange({ node: store.name, storeId: store.storeId, ids, entries });
  const peer = await noteStoreId(store, { node: link.peer.name, storeId: reply.storeId });
  const { changed } = await merge(store, peer, ids, reply.entries, sent);
  const deleted = reply.entries.filter((entry) => entry.state === 'deleted').length;
  return { storeId: reply.storeId, changed: [...changed, ...reply.changed], deleted };
}
