import { idsOf } from '../../shared/base/arrays.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { pause } from '../../shared/base/time.ts';
import type { SearchIndex } from '../../shared/search/search-index.ts';
import { listSelected } from '../../shared/store/select.ts';
import type { Finishing } from './replay.ts';
import { hasRoom, replay, replayed } from './replay.ts';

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
