import { idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { askPeers, askStates, copyCounter } from '../mesh/ask.ts';
import type { Uses } from '../mesh/context.ts';
import { describeFile, type FileRecord } from '../store/files.ts';
import { noteRestoresFinished, readRestoreRecords, readUnfinishedRestores } from '../store/restoring.ts';
import { majorityOf, type Store } from '../store/store.ts';
import { markFiles } from '../store/trash.ts';

/** How many nodes hold the old file's bytes, whole, under the new id. A node that was silent may have another file there. */
export async function copiesOfRestore(node: Uses<'peers'>, store: Store, old: FileRecord, id: string): Promise<number> {
  const [own, { found }] = await Promise.all([describeFile(store, id), askPeers(node, store, id)]);
  const digest = old.manifest?.digest;
  return [own, ...found].filter((one) => digest && one?.info.state === 'complete' && one.layout?.digest === digest)
    .length;
}

/**
 * Takes the last step of restores whose request has failed, once ticks have made the copies. Else the file would be
 * back, and its run incomplete for good. The stores are asked, since the mark empties the trash. True if more may be left.
 */
export async function finishRestores(node: Uses<'peers'>, store: Store): Promise<boolean> {
  const restores = await readUnfinishedRestores(store);
  if (restores.length === 0) return false;
  const old = await readRestoreRecords(
    store,
    restores.map(({ from }) => from),
  );
  const finished = idsOf(restores.filter(({ from }) => old.get(from)?.restoredAs));
  const open = restores.flatMap(({ id, from }) => {
    const record = old.get(from);
    return record?.state === 'deleted' && !record.restoredAs ? { id, file: record.file } : [];
  });
  const storesWith = copyCounter(open.length > 0 ? await askStates(node, store, store.peers, idsOf(open)) : []);
  for (const { id, file } of open.filter(({ id }) => storesWith(id) >= majorityOf(store))) {
    if ((await copiesOfRestore(node, store, file, id)) < majorityOf(store)) continue;
    await markFiles(store, [{ id: file.id, marks: { restoredAs: id } }]);
    finished.push(id);
  }
  await noteRestoresFinished(store, finished);
  return restores.length === limits.page && finished.length > 0;
}
