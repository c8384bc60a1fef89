import { hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import { findRuns } from '../../shared/runs/find.ts';
import { listChanges, listRunChanges } from '../../shared/store/changes.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskPage } from '../../shared/tasks/task-type.ts';
import { type FileItem, itemOf } from '../../shared/tasks/walk.ts';
import { judgeRun } from './runs.ts';

interface Selection {
  producer?: string;
  prefix?: string;
  since?: number;
  until?: number;
  runs?: boolean;
}

export interface ExportItem extends FileItem {
  /** For a run in the log. Each restore makes it a new item, or the checkpoint would take it for one that is finished. */
  restores?: number;
}

/** What this store has completed, from its beginning. It gets all that the mesh has, so its log misses nothing. */
export async function readLog(
  store: Store,
  { producer, prefix, since = 0, runs }: Selection,
  after: string | undefined,
): Promise<TaskPage<FileItem, string>> {
  const scope = { producers: producer ? [producer] : undefined, prefix };
  const deadline = performance.now() + limits.briefMs;
  for (;;) {
    const query = { after, limit: limits.filePage };
    const { changes, next } = runs ? await listRunChanges(store, query, scope) : await listChanges(store, query, scope);
    const items = changes.flatMap((change) => {
      if (Date.parse(change.at) < since) return [];
      if ('name' in change) return itemOf({ ...change, filename: change.name });
      return change.type === 'complete' ? itemOf(change.file) : [];
    });
    // An empty page has the export wait for the next tick.
    if (items.length > 0 || changes.length === 0 || performance.now() > deadline) return { items, next };
    after = next;
  }
}

/** The runs in the log. One that is short of copies waits in the cursor, so that the log is read on meanwhile. */
export async function readRunLog(
  node: ReadContext,
  store: Store,
  selection: Selection,
  cursor: string | undefined,
): Promise<TaskPage<ExportItem, string>> {
  const [after, waiting]: [string?, FileItem[]?] = JSON.parse(cursor ?? '[]');
  const news = await readLog(store, selection, after);
  const queue = [...new Map([...(waiting ?? []), ...news.items].map((item) => [item.id, item])).values()];
  const [items, short]: [ExportItem[], FileItem[]] = [[], []];
  const deadline = performance.now() + limits.briefMs;
  for (let item = queue.shift(); item; item = performance.now() < deadline ? queue.shift() : undefined) {
    const judged = await judgeRun(node, store, item.id).catch((error) => {
      // Its delivery will fail, and say so.
      if (!hasCode(error, 'not_found')) throw error;
    });
    if (judged?.verdict === 'short') short.push(item);
    else items.push({ ...item, restores: judged?.run.restores });
  }
  return { items, next: JSON.stringify([news.next, [...queue, ...short]]) };
}

/** The runs of the whole mesh. */
export async function readRuns(
  node: ReadContext,
  store: Store,
  { producer, prefix, since, until = Infinity }: Selection,
  cursor: string | undefined,
): Promise<TaskPage<FileItem, string>> {
  const search = { producer, prefix, since, before: cursor && JSON.parse(cursor), limit: limits.filePage };
  const { runs, next } = await findRuns(node, store, search);
  const chosen = runs.filter(({ closedAt }) => Date.parse(closedAt) < until);
  return { items: chosen.map((run) => itemOf({ ...run, filename: run.name })), next: next && JSON.stringify(next) };
}
