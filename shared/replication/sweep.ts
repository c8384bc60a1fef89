import { chunk, idsOf } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { Link } from '../mesh/link.ts';
import type { Row } from '../protocol/mesh-service.ts';
import { type SweepCursor, sweepCursorName } from '../store/behind.ts';
import { digestOfRows, readRows, rowText } from '../store/catalogue.ts';
import { recordNews } from '../store/holders.ts';
import type { Job } from '../store/jobs.ts';
import type { Lease } from '../store/lease.ts';
import { isAble, noteCompared } from '../store/peer-state.ts';
import type { Store } from '../store/store.ts';
import { exchange } from './exchange.ts';

/** Where a page of rows ends, or undefined if nothing follows it. */
function endOf(rows: Row[]): string | undefined {
  return rows[limits.cataloguePage - 1]?.id;
}

/** Takes stores that are gone out of the files' count of copies. */
async function forgetVoidHolders(store: Store, rows: (Row & { holders: string[] })[]): Promise<void> {
  const isVoid = (storeId: string): boolean => !store.peers.some((peer) => peer.storeId === storeId);
  const stale = rows.filter((row) => row.holders.some(isVoid));
  const lacking = [...new Set(stale.flatMap((row) => row.holders.filter(isVoid)))];
  await recordNews(store, idsOf(stale), 'complete', { lacking });
}

async function sweepPage(
  store: Store,
  link: Link,
  { storeId, after, firstLap }: SweepCursor,
): Promise<{ end: string | undefined; changed: number; work: boolean }> {
  const known = { marks: isAble(link.peer, 'trash'), runs: isAble(link.peer, 'runs') };
  const ours = await readRows(store, after, null, { peer: link.peer.name, ...known });
  const question = { node: store.name, after, through: endOf(ours) ?? null, digest: digestOfRows(ours), ...known };
  const theirs = (await link.mesh.compare(question)) ?? ours;
  // The peer may have more rows in our range than fit a page. The rest of the range is then the next page.
  const end = endOf(theirs) ?? endOf(ours);
  const page = ours.filter((row) => end === undefined || row.id <= end);
  const theirText = new Map(theirs.map((row) => [row.id, rowText(row)]));
  const settled = page.filter((row) => {
    // A peer that comes from a backup may no longer hold what it held.
    const credited = (row.state === 'complete') === row.holders.includes(storeId) || storeId === store.storeId;
    return theirText.get(row.id) === rowText(row) && credited;
  });
  const open = new Set([...page, ...theirs].map((row) => row.id));
  for (const { id } of settled) open.delete(id);
  for (const { id, announcing } of [...page, ...theirs]) if (announcing && !firstLap) open.delete(id);

  await forgetVoidHolders(store, page);
  const changed = new Set<string>();
  for (const ids of chunk([...open], limits.cataloguePage)) {
    for (const id of (await exchange(store, link, ids)).changed) changed.add(id);
  }
  const fresh = new Set([...page, ...theirs].filter((row) => row.fresh).map((row) => row.id));
  return { end, changed: changed.size, work: [...changed].some((id) => !fresh.has(id)) };
}

/**
 * Compares the catalogue with a peer's: one page when all is well, and page after page while it finds work. Only a new
 * store is swept when things are not `calm`.
 */
export async function sweep(
  job: Job,
  lease: Lease,
  link: Link,
  storeId: string,
  calm: boolean,
  counts: { swept: number },
): Promise<void> {
  const name = sweepCursorName(link.peer.name);
  const saved = lease.cursor<SweepCursor>(name);
  let cursor = saved?.storeId === storeId ? saved : { storeId, after: '', firstLap: true };
  if (!calm && !cursor.firstLap) return;
  await job.repeat(async (store) => {
    const { end, changed, work } = await sweepPage(store, link, cursor);
    const wrapped = end === undefined && cursor.after !== '';
    counts.swept += changed;
    cursor = { storeId, after: end ?? '', firstLap: cursor.firstLap && end !== undefined };
    await lease.saveCursor(name, cursor);
    if (!cursor.firstLap) await noteCompared(store, link.peer);
    return cursor.firstLap || (work && (end !== undefined || wrapped));
  });
}
