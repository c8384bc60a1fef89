import { allFinished, idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Uses } from '../mesh/context.ts';
import type { Link } from '../mesh/link.ts';
import { fileId } from '../protocol/file.ts';
import { isRunList } from '../protocol/runs.ts';
import { merge, readEntries, readUntold } from '../store/catalogue.ts';
import type { Job } from '../store/jobs.ts';
import { isAble, isHanging, noteStoreId } from '../store/peer-state.ts';
import { isFresh, later, type Store } from '../store/store.ts';

export interface Exchanged {
  storeId: string;
  /** The ids of which either side learnt something. */
  changed: string[];
  /** The files that the peer now has a tombstone for. */
  deleted: Set<string>;
  hasTrash: boolean;
}

/** Both stores tell each other what they know of these files. Every change of state travels this way. */
export async function exchange(store: Store, link: Link, ids: string[]): Promise<Exchanged> {
  const { entries: all, sent } = await readEntries(store, ids);
  // A node that knows no runs would show their lists as files. The sweep brings them once it is upgraded.
  const entries = isAble(link.peer, 'runs') ? all : all.filter(({ head }) => !isRunList(head));
  const reply = await link.mesh.exchange({ node: store.name, storeId: store.storeId, ids, entries });
  const peer = await noteStoreId(store, { node: link.peer.name, storeId: reply.storeId });
  const { changed } = await merge(store, peer, ids, reply.entries, sent);
  const deleted = new Set(reply.entries.filter(({ state }) => state === 'deleted').map(({ head }) => fileId(head)));
  return {
    storeId: reply.storeId,
    changed: [...changed, ...reply.changed],
    deleted,
    hasTrash: reply.hasTrash ?? false,
  };
}

/** The same with every peer, now. The replies are in the order of `store.peers`. */
export function exchangeWithAll(node: Uses<'peers'>, store: Store, ids: string[]): Promise<(Exchanged | undefined)[]> {
  const unique = [...new Set(ids)];
  return allFinished(
    store.peers.map(async (peer) =>
      isHanging(store, peer)
        ? undefined
        : node.peers.link(peer).attempt(store, (link) => exchange(store, link, unique)),
    ),
  );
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
