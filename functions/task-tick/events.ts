import type { NodeContext } from '../../node/context.ts';
import { allFinished } from '../../shared/base/arrays.ts';
import { limits } from '../../shared/base/limits.ts';
import { publish } from '../../shared/events/publish.ts';
import { Link } from '../../shared/mesh/link.ts';
import type { FileDoc } from '../../shared/store/documents.ts';
import { Shift } from '../../shared/store/jobs.ts';
import { withLease } from '../../shared/store/lease.ts';
import { isBackedOff } from '../../shared/store/peer-state.ts';
import { claimed, type MarkType, markOf, turnAfter } from '../../shared/store/pending-events.ts';
import { idIndex } from '../../shared/store/setup.ts';
import { majorityOf, type Store } from '../../shared/store/store.ts';

const types = Object.keys(markOf) as MarkType[];

function findDue(store: Store, type: MarkType, limit: number): Promise<FileDoc[]> {
  const mark = markOf[type];
  return store.files
    .find({ [mark]: { $lte: store.now } }, { sort: { [mark]: 1 }, limit, batchSize: limit + 1 })
    .toArray();
}

async function askPeers(
  { node, signal }: Shift,
  store: Store,
  type: MarkType,
  ids: string[],
): Promise<Record<'settled' | 'sending', Set<string>>> {
  const peers = ids.length > 0 ? store.peers.filter((peer) => !isBackedOff(store, peer)) : [];
  const answers = await allFinished(
    peers.map((peer) => new Link(node, peer, signal).attempt(store, ({ mesh }) => mesh.emitted({ type, ids }))),
  );
  return {
    settled: new Set(answers.flatMap((answer) => answer?.settled ?? [])),
    sending: new Set(answers.flatMap((answer) => answer?.sending ?? [])),
  };
}

/** Without a receipt of our own, only the copies tell that a file is safe. */
function isSafe(store: Store, { bare, state, copies = 1 }: FileDoc): boolean {
  return bare || state === 'deleted' || copies >= majorityOf(store);
}

/** One page of marks. That of an event which a peer is still sending stays, in case the peer's store is lost. */
async function emitPage(shift: Shift, store: Store, type: MarkType): Promise<boolean> {
  const mark = markOf[type];
  const due = await findDue(store, type, limits.cataloguePage);
  const idsOf = (files: FileDoc[]): string[] => files.map(({ _id }) => _id);
  const unclaimed = due.filter((file) => file[mark]?.getTime() !== claimed.getTime());
  const { settled, sending } = await askPeers(shift, store, type, idsOf(unclaimed));
  const waiting = new Set(
    idsOf(unclaimed.filter((file) => !settled.has(file._id) && (sending.has(file._id) || !isSafe(store, file)))),
  );
  const ended = due.filter(({ _id }) => !waiting.has(_id));
  await publish(
    shift.node,
    store,
    type,
    ended.filter(({ _id }) => !settled.has(_id)),
  );
  const options = { hint: idIndex, ...store.lazily };
  if (ended.length > 0)
    await store.files.updateMany({ _id: { $in: idsOf(ended) } }, { $unset: { [mark]: 1 } }, options);
  if (waiting.size > 0) {
    const $set = { [mark]: turnAfter(store, limits.eventTakeoverMs) };
    await store.files.updateMany({ _id: { $in: [...waiting] }, [mark]: { $gt: claimed } }, { $set }, options);
  }
  return due.length === limits.cataloguePage;
}

/** Turns the marks that are due into messages in the outbox. Resolves with whether more are left. */
export async function emitEvents(node: NodeContext, store: Store): Promise<boolean> {
  if (!store.emits || (await Promise.all(types.map((type) => findDue(store, type, 1)))).flat().length === 0)
    return false;
  const job = { key: 'mesh/events', leaseMs: node.settings.leaseMs, signal: node.stopping };
  const more = await withLease(store, job, async (lease, signal) => {
    const shift = new Shift(node, store, lease, signal);
    for (const type of types) await shift.repeat((store) => emitPage(shift, store, type));
    return shift.more;
  });
  return more ?? false;
}
