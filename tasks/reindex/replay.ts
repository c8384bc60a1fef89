import { idsOf } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { pause } from '../../shared/base/time.ts';
import type { EventContext } from '../../shared/events/channels.ts';
import { publish, type Replay } from '../../shared/events/publish.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import { outboxOf } from '../../shared/outbox/messages.ts';
import type { SearchIndex } from '../../shared/search/search-index.ts';
import { readFiles } from '../../shared/store/files.ts';
import { type FileSelection, listSelected } from '../../shared/store/select.ts';
import type { Store } from '../../shared/store/store.ts';
import type { TaskRun, TaskStep } from '../../shared/tasks/task-type.ts';

export interface Params {
  since?: number;
  index?: string;
  target?: string;
}

/** One step of the item that follows the files, and ends with the change to the new index `name`. */
export interface Finishing {
  node: Uses<'database'> & EventContext;
  search: SearchIndex;
  name: string;
  run: TaskStep<Params>;
}

export function replayed({ since }: Params): Omit<FileSelection, 'startedAt'> {
  return { since, withDeleted: true };
}

/** Else a replay would copy the whole catalogue into the outbox, ahead of every live event. */
export async function hasRoom({ destinations }: EventContext, store: Store, { target }: Params): Promise<boolean> {
  const filter = {
    target: { $in: target ? [target] : [...destinations.keys()] },
    dueAt: { $gte: new Date(0) },
  };
  return !(await outboxOf(store).findOne(filter, { skip: limits.replayBacklog, projection: { _id: 0, target: 1 } }));
}

/** Emits each of the files as it is now, and resolves with the ids of the deleted ones. */
export async function replay(
  node: EventContext,
  store: Store,
  run: TaskRun<Params>,
  ids: string[],
): Promise<Set<string>> {
  const { index, target } = run.params;
  const settings: Replay = { tag: `${run.id}-${run.startedAt.getTime()}`, index, target };
  const files = [...(await readFiles(store, ids)).values()];
  const deleted = files.filter(({ inMesh }) => inMesh === 'deleted');
  const live = files.filter(({ inMesh }) => inMesh !== 'deleted');
  await publish(node, store, 'reindex', live, settings);
  await publish(node, store, 'unindex', deleted, settings);
  return new Set(idsOf(deleted));
}

export interface Arrival {
  /** The files up to this id have been looked for. */
  after?: string;
  /** The index's count of writes, and since when it has stood. */
  writes?: number;
  since?: number;
  stalls?: number;
  /** This round sends what is missing again, and does not wait for it. */
  resending?: boolean;
}

async function writesTo({ engine }: SearchIndex, name: string): Promise<number> {
  type Reply = { _all: { primaries: { indexing?: { index_total: number } } } };
  return (await engine.request<Reply>('GET', `/${name}/_stats/indexing`))._all.primaries.indexing?.index_total ?? 0;
}

/** One step of the wait for the indexers. Resolves with null once the new index has every file that was replayed. */
export async function awaitArrival({ node, search, name, run }: Finishing, state: Arrival): Promise<Arrival | null> {
  const store = await node.database.open();
  const selection = { ...replayed(run.params), startedAt: run.startedAt };
  const ids = idsOf(await listSelected(store, selection, { after: state.after ?? '', limit: limits.page }));
  if (ids.length === 0) return state.resending ? { stalls: state.stalls } : null;
  type Reply = { docs: { found?: boolean }[] };
  const { docs } = await search.engine.request<Reply>('POST', `/${name}/_mget`, {
    body: { ids },
    query: { _source: 'false' },
  });
  const missing = ids.filter((_, i) => !docs[i]?.found);
  const onward = { ...state, after: ids.at(-1) };
  if (missing.length === 0) return onward;
  if (state.resending && (await hasRoom(node, store, run.params)))
    return replay(node, store, run, missing).then(() => onward);

  await pause(limits.taskCheckpointMs, run.signal);
  const [writes, now] = [await writesTo(search, name), store.now.getTime()];
  if (writes !== state.writes) return { ...state, writes, since: now };
  if (now - (state.since ?? now) < limits.reindexStallMs) return state;
  const stalls = (state.stalls ?? 0) + 1;
  if (stalls < limits.reindexStalls) return { after: state.after, stalls, resending: true };
  const advice = 'check the indexers and what they have set aside, then retry this task';
  throw new DropmeshError(
    'incomplete',
    `${name} still lacks files, such as ${missing[0]}, so the old index stays; ${advice}`,
  );
}
