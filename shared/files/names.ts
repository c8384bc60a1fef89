import { chunk, groupBy } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { askRecent } from '../mesh/ask.ts';
import type { Uses } from '../mesh/context.ts';
import {
  comparePositions,
  type NamePosition,
  type NameRow,
  type NameSearch,
  positionOfRow,
} from '../protocol/names.ts';
import { readStates } from '../store/files.ts';
import { readNames } from '../store/names.ts';
import { isAble } from '../store/peer-state.ts';
import type { Store } from '../store/store.ts';
import { checkEnough } from './list.ts';

// A file has its receipt before every node has heard of it, so each answer is made of those of all nodes.

export interface NamesPage {
  rows: NameRow[];
  /** The `after` of the page that follows. */
  next: NamePosition | undefined;
}

/** The rows of each node that answers, this one first. It throws unless they speak for the mesh. */
async function askEveryone(
  node: Uses<'peers'>,
  store: Store,
  search: NameSearch,
  withBehind: boolean,
): Promise<NameRow[][]> {
  const [own, { found, silent, older }] = await Promise.all([
    readNames(store, search),
    askRecent(node, store, 'names', ({ mesh }) => mesh.names({ ...search, withBehind })),
  ]);
  const absent = [...silent, ...older];
  if (absent.length > 0 && !withBehind) return askEveryone(node, store, search, true);
  await checkEnough(store, { found, silent: absent });
  return [own, ...found.map(({ rows }) => rows)];
}

/** Those of the files that some node has deleted. */
async function findDeleted(node: Uses<'peers'>, store: Store, ids: string[]): Promise<Set<string>> {
  const deleted = new Set<string>();
  for (const some of store.noDelete ? [] : chunk(ids, limits.page)) {
    const [own, { found }] = await Promise.all([
      readStates(store, some),
      askRecent(node, store, 'states', ({ mesh }) => mesh.states({ ids: some })),
    ]);
    for (const id of [own, ...found].flatMap((states) => states.deleted)) deleted.add(id);
  }
  return deleted;
}

/** The newest version of the row's name that is older than the row. */
async function findOlder(
  node: Uses<'peers'>,
  store: Store,
  producer: string | undefined,
  row: NameRow,
): Promise<NameRow[]> {
  for (let after: NamePosition | undefined = positionOfRow(row); after; ) {
    const { rows, next } = await listNames(node, store, {
      producer,
      prefix: row.name,
      versions: true,
      after,
      limit: limits.firstNames,
    });
    if (rows[0]) return rows[0].name === row.name ? [rows[0]] : [];
    after = next?.[0] === row.name ? next : undefined;
  }
  return [];
}

/** Whether a folder, or else a producer, still has a file. */
async function hasFile(
  node: Uses<'peers'>,
  store: Store,
  { producer, within }: NameSearch,
  name: string,
): Promise<boolean> {
  const search = { ...(producer ? { producer, prefix: name } : { producer: name }), within, limit: limits.filePage };
  let page = await listNames(node, store, search);
  while (page.rows.length === 0 && page.next) page = await listNames(node, store, { ...search, after: page.next });
  return page.rows.length > 0;
}

/** One page of the mesh's names. It may be short, or even empty, although more follow. */
export async function listNames(node: Uses<'peers'>, store: Store, search: NameSearch): Promise<NamesPage> {
  const { producer, versions, limit } = search;
  const expectsAbsence = store.peers.some((peer) => peer.failures || peer.closed || !isAble(peer, 'names'));
  const answers = await askEveryone(node, store, { ...search, limit: limit + 1 }, expectsAbsence);
  const reports = groupBy(answers.flat(), ({ name, file }) => `${file?.id} ${name}`);
  // A node that has yet to fetch a file may not know its size.
  const distinct = [...reports.values()].map((rows) => ({
    row: rows.find(({ file }) => file?.storedAt) ?? rows[0],
    position: positionOfRow(rows[0]),
    isDisputed: rows.length < answers.length,
  }));
  const all = distinct
    .sort((a, b) => comparePositions(a.position, b.position))
    .filter(({ row }, i) => versions || row.name !== distinct[i - 1]?.row.name);
  const page = all.slice(0, limit);
  const disputed = page.flatMap(({ row, isDisputed }) => (isDisputed ? row.id : []));
  const deleted = await findDeleted(node, store, disputed);
  const rows: NameRow[] = [];
  for (const { row } of page) {
    if (!deleted.has(row.id)) rows.push(row);
    else if (!row.file) rows.push(...((await hasFile(node, store, search, row.name)) ? [row] : []));
    else if (!versions) rows.push(...(await findOlder(node, store, producer, row)));
  }
  const last = all.length > limit ? page.at(-1) : undefined;
  return { rows, next: last && (versions ? last.position : [last.row.name]) };
}
