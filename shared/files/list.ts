import * as v from 'valibot';
import { chunk, idsOf } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { decodeCursor, encodeCursor } from '../base/paging.ts';
import { epochMs } from '../base/values.ts';
import { type Answers, askAll, askStates, lacking } from '../mesh/ask.ts';
import type { Uses } from '../mesh/context.ts';
import type { Link } from '../mesh/link.ts';
import { NodeName } from '../protocol/file.ts';
import { type Behind, type FileInfo, FilesPage } from '../protocol/listings.ts';
import type { FilesQuery } from '../protocol/queries.ts';
import { inScope } from '../protocol/scope.ts';
import { whyBehind } from '../store/behind.ts';
import { readFiles } from '../store/files.ts';
import { listFiles } from '../store/select.ts';
import { majorityOf, type Store } from '../store/store.ts';

// The mesh's list is this node's, and beside it what the peers' lists add. Nothing is kept between pages, and a node
// that is refilling changes its own list meanwhile, so a file can be on more than one page. None is on no page.

/** When the listing began, the peers that it does without, and the cursor of each node that has more. */
const Position = v.strictTuple([epochMs, v.array(NodeName), v.array(v.strictTuple([NodeName, v.string()]))]);

export async function askForPage(link: Link, { scope: _, since, within, ...rest }: FilesQuery): Promise<FilesPage> {
  const query = { ...rest, since: since && new Date(since).toISOString(), within: within && JSON.stringify(within) };
  const page = await link.get(FilesPage, '/files', query);
  // A node of the first release ignores `within`.
  return within ? { ...page, files: page.files.filter((file) => inScope(within, file)) } : page;
}

/**
 * Throws unless the nodes that answer know of every stored file: this one or another was up to date when the rest fell
 * silent, or they are so many that each majority has one of them.
 */
export async function checkEnough(store: Store, { found, silent }: Answers<{ behind?: Behind | null }>): Promise<void> {
  const peers = found.map(({ behind }) => behind);
  // One that is joining may not know of any peer yet.
  const own = silent.length > 0 || (store.outside && store.peers.length === 0) ? await whyBehind(store) : null;
  if (!own || own.cause === 'missing' || peers.includes(null)) return;
  const settled = [own, ...peers].filter((behind) => behind?.cause !== 'new').length;
  if (settled + majorityOf(store) > store.peers.length + 1) return;
  throw new DropmeshError('behind', `${own.message}, and there is no answer from ${silent.join(', ') || 'a peer'}`);
}

/** Those of the peers' files that this node's own pages may lack, as this node describes them if it can. */
async function additions(store: Store, theirs: FileInfo[], query: FilesQuery, startedAt: number): Promise<FileInfo[]> {
  const known = await readFiles(store, [...new Set(idsOf(theirs))]);
  // A write can become visible a while after the time that it carries.
  const listedUntil = Math.max(startedAt - limits.requestMs, query.since ?? 0);
  return theirs.flatMap((info) => {
    const own = known.get(info.id)?.info();
    if (own?.deletedAt && query.state !== 'deleted') return [];
    // This node's own trash may have lost it.
    if (query.restorable === 'true') return own?.restoredAs ? [] : [info];
    const listedAt = query.state === 'deleted' ? own?.deletedAt : own?.storedAt;
    if (!own || !listedAt) return [info];
    return Date.parse(listedAt) < listedUntil ? [] : [own];
  });
}

/** One page of the stored files, or of the deleted ones, of all nodes. `limit` holds for each node. */
export async function listMesh(node: Uses<'peers'>, store: Store, query: FilesQuery): Promise<FilesPage> {
  if (query.state === 'receiving') throw new DropmeshError('bad_request', 'unfinished files are listed by node only');
  const [startedAt, absent, positions] = query.cursor
    ? decodeCursor(Position, query.cursor)
    : [store.now.getTime(), [], [store, ...store.peers].map(({ name }): [string, string] => [name, ''])];
  const cursors = new Map(positions);
  // A node without a trash would ignore the filter.
  const unfit = query.restorable === 'true' ? lacking(store.peers, 'trash') : [];
  const asked = store.peers.filter(({ name }) => cursors.has(name) && !unfit.includes(name));
  const answers = await askAll(node, store, asked, async (link) => {
    const { name } = link.peer;
    return { name, ...(await askForPage(link, { ...query, cursor: cursors.get(name) })) };
  });
  if (query.cursor && answers.silent.length > 0)
    throw new DropmeshError('busy', `${answers.silent.join(', ')} stopped answering during the listing; start again`);
  await checkEnough(store, answers);

  const silent = [...absent, ...answers.silent];
  const away = store.peers.filter(({ name }) => silent.includes(name));
  const present = store.peers.filter((peer) => !away.includes(peer));
  // What only the silent nodes hold is listed too, so that nobody takes it for gone.
  const own = cursors.has(store.name)
    ? await listFiles(store, { ...query, cursor: cursors.get(store.name) }, away)
    : { files: [], next: null };
  const listed = new Set(idsOf(own.files));
  const theirs = answers.found.flatMap(({ files }) => files).filter(({ id }) => !listed.has(id));
  const added = await additions(store, theirs, query, startedAt);
  const files = new Map([...own.files, ...added].map((file) => [file.id, file]));
  if (query.state === 'complete' && !store.noDelete) {
    for (const ids of chunk([...files.keys()], limits.page)) {
      for (const { deleted } of await askStates(node, store, present, ids)) for (const id of deleted) files.delete(id);
    }
  }
  const open = [{ name: store.name, ...own }, ...answers.found].flatMap(({ name, next }) =>
    next ? [[name, next]] : [],
  );
  const timeOf = ({ deletedAt, storedAt, timestamp }: FileInfo): number =>
    Date.parse(deletedAt ?? storedAt ?? timestamp);
  return {
    files: [...files.values()].sort((a, b) => timeOf(b) - timeOf(a)),
    next: open.length > 0 ? encodeCursor([startedAt, silent, open]) : null,
    silent,
  };
}
