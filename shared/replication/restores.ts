import { idsOf } from '../base/arrays.ts';
import { askPeers, askStates, copyCounter } from '../mesh/ask.ts';
import type { Uses } from '../mesh/context.ts';
import { describeFile, type FileRecord } from '../store/files.ts';
import { readRestoreRecords } from '../store/restoring.ts';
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
 * Takes the last step of those restores among these files whose request has failed, once ticks have made the copies.
 * Else the file would be back, and its run incomplete for good. The stores are asked, since the mark empties the trash.
 */
export async function finishRestores(
  node: Uses<'peers'>,
  store: Store,
  files: { id: string; complete: boolean; restoredFrom?: string }[],
): Promise<void> {
  const restored = files.flatMap(({ id, complete, restoredFrom: from }) => (complete && from ? [{ id, from }] : []));
  if (restored.length === 0) return;
  const old = await readRestoreRecords(
    store,
    restored.map(({ from }) => from),
  );
  const open = restored.flatMap(({ id, from }) => {
    const record = old.get(from);
    return record?.state === 'deleted' && !record.restoredAs ? { id, file: record.file } : [];
  });
  if (open.length === 0) return;
  const storesWith = copyCounter(await askStates(node, store, store.peers, idsOf(open)));
  for (const { id, file } of open.filter(({ id }) => storesWith(id) >= majorityOf(store)))
    if ((await copiesOfRestore(node, store, file, id)) >= majorityOf(store))
      await markFiles(store, [{ id: file.id, marks: { restoredAs: id } }]);
}
