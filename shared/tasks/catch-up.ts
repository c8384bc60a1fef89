import { chunk, idsOf } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { pagesOf } from '../base/paging.ts';
import { askForPage, checkEnough } from '../files/list.ts';
import { askAll } from '../mesh/ask.ts';
import type { Link } from '../mesh/link.ts';
import type { Behind, FileInfo, FilesPage } from '../protocol/listings.ts';
import type { FilesQuery } from '../protocol/queries.ts';
import { exchange } from '../replication/exchange.ts';
import { type MendContext, mend } from '../replication/mend.ts';
import { readStoredAt } from '../store/files.ts';
import type { JobContext } from '../store/jobs.ts';
import { findMissing } from '../store/select.ts';
import type { Store } from '../store/store.ts';
import { tasksOf } from './documents.ts';
import type { TaskRun } from './task-type.ts';
import { type FileItem, itemOf } from './walk.ts';

type Selection = Pick<FilesQuery, 'producer' | 'prefix' | 'since'> & { until?: number };

interface Comparison {
  behind?: Behind | null;
  /** When the last of the peer's files was stored here. */
  latest: number;
  /** The name of one that is not here yet. */
  lacking?: string;
  /** Those that are not here, and damaged there. */
  damaged: FileItem[];
  /** How many the peer stored before `until`, and this store after it. */
  late: number;
}

function pagesAt(link: Link, query: Omit<FilesQuery, 'limit'>): AsyncGenerator<FilesPage> {
  return pagesOf((cursor) => askForPage(link, { ...query, limit: limits.page, cursor }));
}

async function takeDeletions(store: Store, link: Link, { until: _, ...query }: Selection): Promise<void> {
  for await (const { files } of pagesAt(link, { ...query, state: 'deleted' })) {
    const known = await readStoredAt(store, idsOf(files));
    const live = [...known.keys()].filter((id) => known.get(id) !== 'deleted');
    for (const ids of chunk(live, limits.cataloguePage)) await exchange(store, link, ids);
  }
}

/** Goes through the files that the peer had stored by `start`, up to the first page with one that it can give us. */
async function compare(store: Store, link: Link, selection: Selection, start: number): Promise<Comparison> {
  const { until = Infinity, ...query } = selection;
  const found: Comparison = { latest: 0, damaged: [], late: 0 };
  for await (const { files, behind } of pagesAt(link, { ...query, state: 'complete' })) {
    const due = files.filter(({ storedAt }) => Date.parse(storedAt ?? '') <= Math.min(start, until - 1));
    const known = await readStoredAt(store, idsOf(due));
    const lacking: FileInfo[] = [];
    for (const file of due) {
      const own = known.get(file.id);
      if (own === 'deleted') continue;
      const storedAt = own?.getTime();
      if (storedAt)
        Object.assign(found, {
          latest: Math.max(found.latest, storedAt),
          late: found.late + Number(storedAt >= until),
        });
      else if (file.state === 'complete') lacking.push(file);
      else if (found.damaged.length < limits.listedProblems) found.damaged.push(itemOf(file));
    }
    Object.assign(found, { behind, lacking: lacking[0]?.filename });
    if (lacking.length === 0) continue;
    await exchange(store, link, idsOf(lacking.slice(0, limits.cataloguePage)));
    return found;
  }
  if (!store.noDelete) await takeDeletions(store, link, selection);
  return found;
}

/**
 * For a task that walks this store and is to cover the mesh. It throws `behind`, and the task waits, until the store
 * has each selected file that a peer had when the run began. The run's start then moves to when the last one came.
 * It does not wait for the `damaged` ones, which no peer that answers can give.
 */
export async function catchUp(
  node: MendContext & JobContext,
  run: TaskRun<unknown>,
  selection: Selection,
): Promise<{ startedAt: Date; damaged: FileItem[] }> {
  const store = await node.database.open();
  const answers = await askAll(node, store, store.peers, (link) =>
    compare(store, link, selection, run.startedAt.getTime()),
  );
  await checkEnough(store, answers);
  const { found, silent } = answers;
  const away = store.peers.filter(({ name }) => silent.includes(name));
  const lacking =
    found.find((comparison) => comparison.lacking)?.lacking ??
    (await findMissing(store, away, { ...selection, startedAt: run.startedAt }));
  if (lacking) {
    await mend({ ...node, stopping: run.signal });
    throw new DropmeshError(
      'behind',
      `node ${store.name} is behind: it has yet to fetch some files, such as ${lacking}`,
    );
  }
  if (silent.length > 0)
    await run.note(`There was no answer from ${silent.join(', ')}, so this covers what the other nodes know.`);
  const late = Math.max(0, ...found.map((comparison) => comparison.late));
  if (late > 0)
    await run.note(`Left out: ${late} of the files that a peer stored before "until", since they came here later.`);
  const startedAt = new Date(Math.max(run.startedAt.getTime(), ...found.map(({ latest }) => latest)));
  await tasksOf(store).updateOne({ _id: run.id }, { $max: { startedAt } });
  return {
    startedAt,
    damaged: [...new Map(found.flatMap(({ damaged }) => damaged).map((item) => [item.id, item])).values()],
  };
}
