import { allFinished } from '../../shared/collections.ts';
import { DropmeshError, messageOf } from '../../shared/errors.ts';
import { limits } from '../../shared/limits.ts';
import type { NodeContext } from '../../shared/node.ts';
import { greet, greetAll } from '../../shared/peers/greet.ts';
import { Link } from '../../shared/peers/link.ts';
import { membersService } from '../../shared/protocol/members-service.ts';
import type { Row } from '../../shared/protocol/mesh-service.ts';
import type { Received } from '../../shared/protocol/service.ts';
import { digestOfRows, readRows } from '../../shared/store/catalogue.ts';
import { checkMember, mergeRoster, retiredNames } from '../../shared/store/members.ts';
import { peersInOrder } from '../../shared/store/peer-state.ts';
import { majorityOf, type Store } from '../../shared/store/store.ts';

type Retire = (typeof membersService)['methods']['retire'];
type Catalogue = (after: string, through: string | null) => Promise<Row[]>;

function refuse(reason: string): never {
  throw new DropmeshError('conflict', `${reason}; --force retires it all the same`);
}

function catalogueOf(link: Link): Catalogue {
  return async (after, through) => (await link.mesh.compare({ after, through, digest: digestOfRows([]) })) ?? [];
}

/** What one store has of these rows' files. */
async function rowsLike(catalogue: Catalogue, after: string, wanted: Row[]): Promise<Map<string, Row>> {
  const ids = new Set(wanted.map(({ id }) => id));
  const found = new Map<string, Row>();
  for (let from: string | undefined = after; from !== undefined; ) {
    const rows: Row[] = await catalogue(from, wanted.at(-1)?.id ?? null);
    for (const row of rows) if (ids.has(row.id)) found.set(row.id, row);
    from = rows[limits.cataloguePage - 1]?.id;
  }
  return found;
}

/** `theirs` has a row from each remaining node that knows the file. */
function isCovered({ state, digest }: Row, theirs: Row[], majority: number): boolean {
  if (theirs.some((row) => row.state === 'deleted')) return true;
  // The fragments of an unfinished file are in the node's backlog until the others have them.
  return (
    state === 'receiving' || (state === 'complete' && theirs.filter((row) => row.digest === digest).length >= majority)
  );
}

/** Asks the stores themselves, page by page: what is noted about holders may be older than a wiped disk. */
async function checkCovered(node: NodeContext, store: Store, leaving: Link, signal: AbortSignal): Promise<void> {
  const { name } = leaving.peer;
  const backlog = await leaving
    .service(membersService)
    .backlog()
    .catch((error) => refuse(`node ${name} cannot be asked what it holds (${messageOf(error)})`));
  const others = store.peers.filter((peer) => peer.name !== name);
  const majority = Math.floor((others.length + 1) / 2) + 1;
  const silent = await greetAll(node);
  const stores = new Map((await node.database.open()).peers.map((peer) => [peer.name, peer.storeId]));
  // Two names for one store count once, and the leaving store not at all.
  const counted = new Set<string | undefined>([store.storeId, stores.get(name)]);
  const asked = others.filter(
    (peer) => !silent.includes(peer.name) && counted.size < counted.add(stores.get(peer.name)).size,
  );
  const catalogues: Catalogue[] = [
    (after, through) => readRows(store, after, through),
    ...asked.map((peer) => catalogueOf(new Link(node, peer, signal))),
  ];
  let lacking = 0;
  for (let after: string | undefined = ''; after !== undefined; ) {
    const from: string = after;
    const rows = await catalogueOf(leaving)(from, null);
    const theirs =
      rows.length > 0 ? await allFinished(catalogues.map((catalogue) => rowsLike(catalogue, from, rows))) : [];
    lacking += rows.filter(
      (row) =>
        !isCovered(
          row,
          theirs.flatMap((found) => found.get(row.id) ?? []),
          majority,
        ),
    ).length;
    after = rows[limits.cataloguePage - 1]?.id;
  }
  const advice = silent.length > 0 ? `no answer from ${silent.join(', ')}` : 'stop sending to it, and let ticks run';
  if (lacking > 0)
    refuse(
      `${lacking} of the files or deletions on node ${name} are not yet on ${majority} of the other nodes (${advice})`,
    );
  if (backlog > 0) refuse(`node ${name} has yet to send ${backlog} of its fragments to the other nodes (${advice})`);
}

export async function retire(
  node: NodeContext,
  wish: Received<Retire, 'input'>,
  signal: AbortSignal,
): Promise<Received<Retire, 'output'>> {
  const { name, force } = wish;
  const store = await node.database.open();
  checkMember(store);
  if (name === store.name) {
    // The decision has to be kept by a node that stays.
    const [other] = peersInOrder(store);
    if (!other) throw new DropmeshError('conflict', `node ${name} is the only member`);
    return new Link(node, other, signal).service(membersService).retire(wish, { timeoutMs: limits.peerTimeoutMs });
  }
  const leaving = retiredNames(store).includes(name) ? undefined : Link.to(node, store, name, signal);
  if (leaving && !force) await checkCovered(node, store, leaving, signal);
  signal.throwIfAborted();
  await mergeRoster(store, [{ name, urls: [], version: 0, retired: true }]);
  node.log.info(`node ${name} is retired`);
  const after = await node.database.open();
  // It is told too, if it is there, so that it takes no more files.
  const [untold] = await Promise.all([greetAll(node), leaving && greet(after, leaving).catch(() => undefined)]);
  return { majorityBefore: majorityOf(store), majority: majorityOf(after), untold };
}
