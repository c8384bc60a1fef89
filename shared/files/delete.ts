import { allFinished } from '../base/arrays.ts';
import type { Uses } from '../mesh/context.ts';
import { type FileHead, fileId } from '../protocol/file.ts';
import { exchange } from '../replication/exchange.ts';
import { rescheduleEvents } from '../store/pending-events.ts';
import type { Store } from '../store/store.ts';
import { majorityOf } from '../store/store.ts';
import { writeTombstones } from '../store/tombstones.ts';

/** Resolves with whether a majority has the tombstone. Ticks tell the rest, and purge the bytes. */
export async function deleteFile(node: Uses<'database' | 'peers'>, store: Store, head: FileHead): Promise<boolean> {
  const id = fileId(head);
  await writeTombstones(store, [head]);
  await rescheduleEvents(store, 'unindex', [id], 'at once');
  if (store.emits) node.database.news.emit('work');
  return (await spreadTombstone(node, store, id)) >= majorityOf(store);
}

/** Tells the peers of a tombstone that this store has. Returns how many distinct stores now have it. */
export async function spreadTombstone(node: Uses<'peers'>, store: Store, id: string): Promise<number> {
  const replies = await allFinished(
    store.peers.map((peer) => node.peers.link(peer).attempt(store, (link) => exchange(store, link, [id]))),
  );
  return new Set([store.storeId, ...replies.flatMap((reply) => (reply?.deleted ? [reply.storeId] : []))]).size;
}
