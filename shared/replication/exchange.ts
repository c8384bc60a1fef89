import { idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Link } from '../mesh/link.ts';
import { merge, readEntries, readUntold } from '../store/catalogue.ts';
import type { Job } from '../store/jobs.ts';
import { noteStoreId } from '../store/peer-state.ts';
import { isFresh, later, type Store } from '../store/store.ts';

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

/**
 * Tells the peer which files were completed, damaged or deleted here since it last heard. Storing comes first: while
 * completions pour in and none has waited long, a full page of them is left for later, and it is not `calm`.
 */
export async function announce(job: Job, link: Link): Promise<{ calm: boolean; told: boolean }> {
  let [calm, told] = [true, false];
  await job.repeat(async (store) => {
    const files = await readUntold(store, link.peer.name);
    const full = files.length === limits.cataloguePage;
    const overdue = later(store, -limits.newsWaitMs);
    const canWait =
      files.some(({ at }) => isFresh(store, at)) && files.every(({ complete, at }) => complete && at > overdue);
    calm = !full || !canWait;
    if (!calm || files.length === 0) return false;
    await exchange(store, link, idsOf(files));
    told = true;
    return full;
  });
  return { calm, told };
}
