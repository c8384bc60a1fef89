import { idsOf } from '../base/arrays.ts';
import { askStates } from '../mesh/ask.ts';
import type { Uses } from '../mesh/context.ts';
import { readRestoreRecords } from '../store/restoring.ts';
import { majorityOf, type Store } from '../store/store.ts';
import { markFiles } from '../store/trash.ts';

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
  const open = restored.filter(({ from }) => old.get(from)?.state === 'deleted' && !old.get(from)?.restoredAs);
  if (open.length === 0) return;
  const answers = await askStates(node, store, store.peers, idsOf(open));
  const hasCopies = ({ id }: { id: string }): boolean =>
    new Set(answers.flatMap(({ storeId, complete }) => (complete.includes(id) ? storeId : []))).size >=
    majorityOf(store);
  const news = open.filter(hasCopies).map(({ id, from }) => ({ id: from, marks: { restoredAs: id } }));
  await markFiles(store, news);
}
