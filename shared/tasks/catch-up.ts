import type { NodeContext } from '../../node/context.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { askForPage, checkEnough } from '../files/list.ts';
import { askAll } from '../mesh/ask.ts';
import type { Link } from '../mesh/link.ts';
import type { Behind } from '../protocol/listings.ts';
import type { FilesQuery } from '../protocol/queries.ts';
import { exchange } from '../replication/exchange.ts';
import { mend } from '../replication/mend.ts';
import { missingFiles } from '../store/behind.ts';
import { findFiles } from '../store/files.ts';
import { withPrefix } from '../store/select.ts';
import type { Store } from '../store/store.ts';
import { tasksOf } from './documents.ts';
import type { TaskRun } from './task-type.ts';

type Selection = Pick<FilesQuery, 'producer' | 'prefix' | 'since'>;

interface Comparison {
  behind: Behind | null | undefined;
  /** When the last of the peer's files was stored here. */
  latest: number;
  /** The name of one that is not here yet. */
  lacking?: string;
}

/** Goes through the files that the peer had stored by `until`, up to the first page with one that this store lacks. */
async function compare(store: Store, link: Link, selection: Selection, until: number): Promise<Comparison> {
  let latest = 0;
  for (let cursor: string | undefined; ; ) {
    const { files, next, behind } = await askForPage(link, {
      ...selection,
      state: 'complete',
      limit: limits.page,
      cursor,
    });
    const due = files.filter(({ storedAt }) => Date.parse(storedAt ?? '') <= until);
    const known = await findFiles(
      store,
      due.map(({ id }) => id),
    );
    const lacking = due.filter(({ id }) => !known.get(id)?.storedAt && known.get(id)?.state !== 'deleted');
    for (const { storedAt } of known.values()) latest = Math.max(latest, storedAt?.getTime() ?? 0);
    if (lacking.length > 0)
      await exchange(
        store,
        link,
        lacking.slice(0, limits.cataloguePage).map(({ id }) => id),
      );
    if (lacking.length > 0 || !next) return { behind, latest, lacking: lacking[0]?.filename };
    cursor = next;
  }
}

/**
 * For a task that walks this store and is to cover the mesh. It throws `behind`, and the task waits, until the store
 * has each selected file that a peer had when the run began. The run's start then moves to when the last one came.
 */
export async function catchUp(node: NodeContext, run: TaskRun<unknown>, selection: Selection): Promise<Date> {
  const store = await node.database.open();
  const { found, silent } = await askAll(node, store, store.peers, (link) =>
    compare(store, link, selection, run.startedAt.getTime()),
  );
  await checkEnough(
    store,
    found.map(({ behind }) => behind),
    silent,
  );
  const { producer, prefix } = selection;
  const away = store.peers.filter(({ name }) => silent.includes(name));
  const lacking =
    found.find((comparison) => comparison.lacking)?.lacking ??
    (await store.files.findOne({ ...missingFiles(away), ...withPrefix(prefix), producer, at: { $lte: run.startedAt } }))
      ?.filename;
  if (lacking) {
    await mend(node, run.signal);
    throw new DropmeshError(
      'behind',
      `node ${store.name} is behind: it has yet to fetch some files, such as ${lacking}`,
    );
  }
  if (silent.length > 0)
    await run.note(`There was no answer from ${silent.join(', ')}, so this covers what the other nodes know.`);
  const startedAt = new Date(Math.max(run.startedAt.getTime(), ...found.map(({ latest }) => latest)));
  await tasksOf(store).updateOne({ _id: run.id }, { $max: { startedAt } });
  return startedAt;
}
