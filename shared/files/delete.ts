import { idsOf } from '../base/arrays.ts';
import { GroupCommit } from '../base/group-commit.ts';
import { lacking } from '../mesh/ask.ts';
import type { Uses } from '../mesh/context.ts';
import type { Actor } from '../protocol/audit.ts';
import { type FileHead, fileId } from '../protocol/file.ts';
import type { Exchanged } from '../replication/exchange.ts';
import { exchangeWithAll } from '../replication/exchange.ts';
import { writeAudit } from '../store/audit.ts';
import { readFiles } from '../store/files.ts';
import { rescheduleEvents } from '../store/pending-events.ts';
import type { Store } from '../store/store.ts';
import { majorityOf } from '../store/store.ts';
import { deleterOf, writeTombstones } from '../store/tombstones.ts';
import { markFiles } from '../store/trash.ts';

export interface DeleteOrder {
  actor: Actor;
  purge: boolean;
}

export interface Deleted {
  /** A majority has the tombstone, and every node has heard of a purge. Ticks tell the rest. */
  confirmed: boolean;
  restorableUntil: string | null;
  /** The nodes whose release has no trash. */
  older: string[];
}

/** How many distinct stores have the file's tombstone, this one included. */
export function countTombstones(store: Store, replies: (Exchanged | undefined)[], id: string): number {
  return new Set([store.storeId, ...replies.flatMap((reply) => (reply?.deleted.has(id) ? [reply.storeId] : []))]).size;
}

async function deleteFiles(
  node: Uses<'database' | 'peers'>,
  heads: FileHead[],
  { actor, purge }: DeleteOrder,
): Promise<Deleted[]> {
  const store = await node.database.open();
  const files = heads.map((head) => ({ ...head, id: fileId(head) }));
  const ids = idsOf(files);
  const deletedBy = deleterOf(store, actor);
  const before = await readFiles(store, purge ? ids : []);
  await writeTombstones(
    store,
    heads.map((head) => ({ head, deletedBy })),
  );
  if (purge) {
    // The others have their row as a deletion.
    const inTrash = files.filter(({ id }) => before.get(id)?.info().restorableUntil);
    await writeAudit(
      store,
      inTrash.map((file) => ({ actor, action: 'delete', file, detail: 'purged from the trash' })),
    );
    await markFiles(
      store,
      ids.map((id) => ({ id, marks: { purged: true } })),
    );
  }
  await rescheduleEvents(store, 'unindex', ids, 'at once');
  if (store.emits) node.database.news.emit('work');
  const replies = await exchangeWithAll(node, store, ids);
  const silent = store.peers.filter((_, i) => !replies[i]);
  const older = store.peers.filter((_, i) => replies[i]?.hasTrash === false).map(({ name }) => name);
  const records = await readFiles(store, ids);
  return ids.map((id) => ({
    confirmed: countTombstones(store, replies, id) >= (purge ? store.peers.length + 1 : majorityOf(store)),
    restorableUntil: records.get(id)?.info().restorableUntil ?? null,
    older: [...older, ...lacking(silent, 'trash')],
  }));
}

/** Deletions that wait at the same time share their writes, and their calls to the peers. */
export function fileDeleter(
  node: Uses<'database' | 'peers'>,
): (head: FileHead, order: DeleteOrder) => Promise<Deleted> {
  const groups = new GroupCommit<FileHead, Deleted[]>();
  return async (head, order) => {
    const { result, position } = await groups.join(JSON.stringify(order), head, (all) => deleteFiles(node, all, order));
    return result[position] as Deleted;
  };
}
