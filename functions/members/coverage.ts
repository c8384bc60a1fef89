import { allFinished, idsOf } from '../../shared/base/arrays.ts';
import { limits } from '../../shared/base/limits.ts';
import { BatchSize } from '../../shared/http/client/batch-size.ts';
import type { Link } from '../../shared/mesh/link.ts';
import type { Row, Want } from '../../shared/protocol/mesh-service.ts';
import { exchange } from '../../shared/replication/exchange.ts';
import { pull, restOf } from '../../shared/replication/transfer.ts';
import { digestOfRows, readRows } from '../../shared/store/catalogue.ts';
import { readFiles } from '../../shared/store/files.ts';
import { isAble } from '../../shared/store/peer-state.ts';
import { loadWanted } from '../../shared/store/read-fragments.ts';
import type { Store } from '../../shared/store/store.ts';

// What the mesh would lose with one node. The stores themselves are asked, and read their bytes: what is noted about
// holders may be older than a wiped disk, and nobody may have met the damage yet.

/** This node's store or a peer's. */
interface Holdings {
  rows(after: string, through: string | null): Promise<Row[]>;
  /** Those of the files that it has ever completed. */
  completed(ids: string[]): Promise<string[]>;
  /** Reads one batch of the wanted fragments, and marks those that are damaged. Resolves with the rest. */
  read(wants: Want[], maxBytes: number): Promise<{ intact: [id: string, count: number][]; rest: Want[] }>;
}

function countsOf(parts: { id: string; fragments: unknown[] }[]): [string, number][] {
  return parts.map(({ id, fragments }) => [id, fragments.length]);
}

function ownHoldings(store: Store): Holdings {
  return {
    rows: (after, through) => readRows(store, after, through, { runs: true }),
    completed: async (ids) => idsOf([...(await readFiles(store, ids)).values()].filter(({ layout }) => layout)),
    async read(wants, maxBytes) {
      const { parts, cut } = await loadWanted(store, wants.slice(0, limits.filePage), maxBytes);
      return { intact: countsOf(parts), rest: restOf(wants, cut) };
    },
  };
}

function peerHoldings(store: Store, link: Link): Holdings {
  const { mesh, peer } = link;
  return {
    rows: async (after, through) =>
      (await mesh.compare({ after, through, digest: digestOfRows([]), runs: true })) ?? [],
    completed: async (ids) =>
      (await mesh.offers({ node: store.name, ids })).filter(({ digest }) => digest).map(({ id }) => id),
    async read(wants, maxBytes) {
      if (isAble(peer, 'verify')) {
        const { intact, cut } = await mesh.verify({ wants: wants.slice(0, limits.filePage), maxBytes });
        return { intact, rest: restOf(wants, cut) };
      }
      const { parts, rest } = await pull(link, wants, maxBytes);
      return { intact: countsOf(parts), rest };
    },
  };
}

/** What one store has of these rows' files. */
async function rowsLike(holdings: Holdings, after: string, wanted: Row[]): Promise<Map<string, Row>> {
  const ids = new Set(wanted.map(({ id }) => id));
  const found = new Map<string, Row>();
  for (let from: string | undefined = after; from !== undefined; ) {
    const rows: Row[] = await holdings.rows(from, wanted.at(-1)?.id ?? null);
    for (const row of rows) if (ids.has(row.id)) found.set(row.id, row);
    from = rows[limits.cataloguePage - 1]?.id;
  }
  return found;
}

/** Those of the files of which the store has every fragment intact. */
async function intactAt(holdings: Holdings, all: Want[], signal: AbortSignal): Promise<Set<string>> {
  const counts = new Map<string, number>();
  const size = new BatchSize();
  for (let wants = all; wants.length > 0; ) {
    signal.throwIfAborted();
    const { intact, rest } = await size.time(() => holdings.read(wants, size.bytes));
    for (const [id, count] of intact) counts.set(id, (counts.get(id) ?? 0) + count);
    wants = rest;
  }
  return new Set(all.filter(({ id, last }) => counts.get(id) === last).map(({ id }) => id));
}

export interface Loss {
  /** Files and deletions that too few of the other nodes hold intact. */
  lacking: number;
  /** Files that the other nodes have deleted, and that the leaving one has kept. */
  kept: number;
}

export async function lossWithout(
  store: Store,
  leaving: Link,
  others: Link[],
  majority: number,
  signal: AbortSignal,
): Promise<Loss> {
  const source = peerHoldings(store, leaving);
  const remaining = [ownHoldings(store), ...others.map((link) => peerHoldings(store, link))];
  const loss = { lacking: 0, kept: 0 };
  for (let after: string | undefined = ''; after !== undefined; ) {
    const from: string = after;
    const rows = await source.rows(from, null);
    after = rows[limits.cataloguePage - 1]?.id;
    if (rows.length === 0) break;

    const theirs = await allFinished(remaining.map((holdings) => rowsLike(holdings, from, rows)));
    const isDeleted = ({ id }: Row): boolean => theirs.some((found) => found.get(id)?.state === 'deleted');
    loss.lacking += rows.filter((row) => row.state === 'deleted' && !isDeleted(row)).length;

    // A damaged or half-fetched copy may still have the last intact piece. An upload's pieces are in the backlog.
    const unfinished = rows.filter(({ state }) => state === 'receiving').map(({ id }) => id);
    const completed = new Set(
      (await allFinished([source, ...remaining].map((one) => one.completed(unfinished)))).flat(),
    );
    const stored = rows.filter(({ id, state }) => state === 'complete' || completed.has(id));
    const records = await readFiles(store, idsOf(stored));
    const wants = stored.flatMap(({ id, digest }): Want[] => {
      const total = records.get(id)?.total;
      return total ? [{ id, digest, first: 1, last: total }] : [];
    });
    const completeAt = (i: number): Want[] => wants.filter(({ id }) => theirs[i]?.get(id)?.state === 'complete');
    const intact = await allFinished(remaining.map((holdings, i) => intactAt(holdings, completeAt(i), signal)));
    const copiesOf = ({ id }: Row): number => intact.filter((ids) => ids.has(id)).length;
    loss.lacking += stored.filter((row) => !isDeleted(row) && copiesOf(row) < majority).length;

    // A node that has only missed these deletions takes them now. One with --no-delete does not.
    const last = stored.filter((row) => isDeleted(row) && copiesOf(row) === 0).map(({ id }) => id);
    if (last.length > 0) loss.kept += last.length - (await exchange(store, leaving, last)).deleted.size;
  }
  return loss;
}
