import { idsOf } from '../base/arrays.ts';
import { askStates, copyCounter } from '../mesh/ask.ts';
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
  const copiesOf = copyCounter(await askStates(node, store, store.peers, idsOf(open)));
  const done = open.filter(({ id }) => copiesOf(id) >= majorityOf(store));
  await markFiles(
    store,
    done.map(({ id, from }) => ({ id: from, marks: { restoredAs: id } })),
  );
}
