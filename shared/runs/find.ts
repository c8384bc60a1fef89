import { groupBy } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { checkEnough } from '../files/list.ts';
import type { ReadContext } from '../files/reader.ts';
import { askRecent } from '../mesh/ask.ts';
import { type FileHead, sha256 } from '../protocol/file.ts';
import type { Layout } from '../protocol/listings.ts';
import type { RunRow, RunSearch } from '../protocol/mesh-service.ts';
import { type Delivery, isRunInScope, type RunKey, runKeyOf } from '../protocol/runs.ts';
import type { KeyScope } from '../protocol/scope.ts';
import { noteStoreId } from '../store/peer-state.ts';
import { readRunRows } from '../store/runs.ts';
import type { Store } from '../store/store.ts';

/** A run's list, and what the nodes have just said of it. */
export interface Run extends RunKey {
  id: string;
  head: FileHead;
  layout: Layout;
  sha256: string | null;
  /** Whether this store has the list. */
  local: boolean;
  closedAt: string;
  /** How many stores hold the list. Away is not gone, so a silent node counts if it is known to. */
  holders: number;
  silent: string[];
  /** Some node knows of a deletion, a restore or damage in the folder that this one may not. */
  disputed: boolean;
  /** How many files in the folder this store knows to be restored. It only grows. */
  restores: number;
  /** Changes with anything that could change the run's state. */
  basis: string;
  deliveredTo: Delivery[];
}

type Row = RunRow & { node: string };

/** Undefined unless a node that answers has had the whole list. */
function runOf(store: Store, rows: Row[], silent: string[]): Run | undefined {
  const best = rows.find(({ layout }) => layout);
  if (!best?.layout) return undefined;
  const { head, info, layout } = best;
  const members = [store, ...store.peers];
  const holds = (name: string): boolean =>
    rows.some(({ node, info: { heldBy }, layout: theirs }) => {
      return (node === name || silent.includes(name)) && heldBy.includes(name) && theirs?.digest === layout.digest;
    });
  const facts = [members.map(({ storeId }) => storeId), silent, rows.map(({ node, faults }) => [node, faults])];
  return {
    ...{ id: info.id, ...runKeyOf(head), head, layout, sha256: info.sha256, silent },
    local: best.node === store.name,
    closedAt: info.mtime ?? info.timestamp,
    holders: new Set(members.filter(({ name }) => holds(name)).map(({ storeId }) => storeId)).size,
    disputed: rows[0]?.node !== store.name || new Set(rows.map(({ faults }) => faults.join())).size > 1,
    restores: rows.find(({ node }) => node === store.name)?.faults[1] ?? 0,
    basis: sha256(JSON.stringify(facts)),
    deliveredTo: rows.flatMap(({ deliveredTo }) => deliveredTo),
  };
}

export function positionOf({ head, id }: Pick<Run, 'head' | 'id'>): [number, string] {
  return [head.timestamp, id];
}

/** One page of the runs of all nodes, newest first. `next` is the `before` of the page that follows. */
export async function findRuns(
  node: ReadContext,
  store: Store,
  search: RunSearch,
): Promise<{ runs: Run[]; next: RunSearch['before']; silent: string[]; older: string[] }> {
  const [own, { found, silent, older }] = await Promise.all([
    readRunRows(store, search),
    askRecent(node, store, 'runs', async ({ mesh, peer }) => ({ node: peer.name, ...(await mesh.runs(search)) })),
  ]);
  await checkEnough(store, { found, silent });
  for (const answer of found) await noteStoreId(store, answer);
  const answers = [{ node: store.name, rows: own }, ...found];
  const rows = answers.flatMap(({ node, rows }) => rows.map((row): Row => ({ ...row, node })));
  rows.sort((a, b) => b.head.timestamp - a.head.timestamp || b.info.id.localeCompare(a.info.id));
  const page = [...groupBy(rows, ({ info }) => info.id).values()].slice(0, search.limit);
  const last = page[search.limit - 1]?.[0];
  const scopes = [search.within ?? {}, { prefix: search.prefix }];
  return {
    runs: page
      .flatMap((rows) => runOf(store, rows, silent) ?? [])
      .filter((run) => scopes.every((scope) => isRunInScope(scope, run))),
    next: last && positionOf({ head: last.head, id: last.info.id }),
    silent,
    older,
  };
}

export async function findRun(node: ReadContext, store: Store, id: string, within?: KeyScope): Promise<Run> {
  const { runs, silent } = await findRuns(node, store, { id, within, limit: 1 });
  if (runs[0]) return runs[0];
  const caveat = silent.length > 0 ? ` on the nodes that answered (${silent.join(', ')} did not)` : '';
  throw new DropmeshError('not_found', `no run has this id${caveat}`);
}

/** Newest first. */
export async function* versionsOf(node: ReadContext, store: Store, { producer, name }: RunKey): AsyncGenerator<Run> {
  for (let before: RunSearch['before'], more = true; more; more = before !== undefined) {
    const page = await findRuns(node, store, { producer, name, before, limit: 2 });
    yield* page.runs;
    before = page.next;
  }
}
