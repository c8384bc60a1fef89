import { allFinished, idsOf } from '../../shared/base/arrays.ts';
import { hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { channelsOf, type Destination, type EventContext, pushed } from '../../shared/events/channels.ts';
import { isEmitted, publish } from '../../shared/events/publish.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import { messageTypesFor } from '../../shared/protocol/events.ts';
import { isRunList } from '../../shared/protocol/runs.ts';
import { checkRun } from '../../shared/runs/check.ts';
import { findRun } from '../../shared/runs/find.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import { type Job, type JobContext, runJob } from '../../shared/store/jobs.ts';
import { Lease } from '../../shared/store/lease.ts';
import { isBackedOff } from '../../shared/store/peer-state.ts';
import {
  clearEvents,
  type EventType,
  eventTypes,
  findDueEvents,
  postponeRunEvent,
  rescheduleEvents,
} from '../../shared/store/pending-events.ts';
import { later, majorityOf, type Store } from '../../shared/store/store.ts';

type Context = EventContext & JobContext & ReadContext;

/** Without a receipt of our own, only the copies tell that a file is safe. */
function isSafe(store: Store, { bare, inMesh, copies }: FileRecord): boolean {
  return bare || inMesh === 'deleted' || copies >= majorityOf(store);
}

/** A run's event is that of its list. Resolves with whether it needs no more care. */
async function emitRun(node: Context, store: Store, list: FileRecord): Promise<boolean> {
  const run = await findRun(node, store, list.id)
    .then((run) => checkRun(node, store, run))
    .catch((error) => (hasCode(error, 'behind', 'not_found') ? undefined : Promise.reject(error)));
  if (run?.state === 'complete') await publish(node, store, 'run', [{ info: () => run }]);
  else if (run?.state !== 'deleted') return postponeRunEvent(store, list).then(() => false);
  return true;
}

/**
 * Deals with one page of the events that are due. Each goes to the outbox, unless a peer has sent it. While a peer is
 * still sending it, it stays pending here, so that this node can take over if that peer's store is lost.
 */
async function emitPage(node: Context, job: Job, store: Store, type: EventType): Promise<boolean> {
  const due = await findDueEvents(store, type, limits.cataloguePage);
  const standby = due.filter((file) => file.event === 'standby' && isEmitted(node, file));
  const ids = idsOf(standby);
  const peers = ids.length > 0 ? store.peers.filter((peer) => !isBackedOff(store, peer)) : [];
  const answers = await allFinished(
    peers.map((peer) => node.peers.link(peer, job.signal).attempt(store, ({ mesh }) => mesh.emitted({ type, ids }))),
  );
  const sent = new Set(answers.flatMap((answer) => answer?.settled ?? []));
  const sending = new Set(answers.flatMap((answer) => answer?.sending ?? []));

  const waiting = new Set(
    standby.filter((file) => !sent.has(file.id) && (sending.has(file.id) || !(isRunList(file) || isSafe(store, file)))),
  );
  const ended = new Set(due.filter((file) => !waiting.has(file)));
  const ours = [...ended].filter((file) => !sent.has(file.id) && isEmitted(node, file));
  const files = ours.filter((file) => !isRunList(file));
  await publish(node, store, type, files);
  for (const list of ours.filter(isRunList))
    if (type === 'index' && !(await emitRun(node, store, list))) ended.delete(list);
  await clearEvents(store, type, idsOf(ended));
  await rescheduleEvents(store, type, idsOf(waiting), 'later');
  return due.length === limits.cataloguePage;
}

/** Turns the pending events that are due into messages in the outbox. Resolves with whether more are left. */
export async function emitEvents(node: Context, store: Store): Promise<boolean> {
  if (!store.emits) return false;
  const due = await Promise.all(eventTypes.map((type) => findDueEvents(store, type, 1)));
  if (due.flat().length === 0) return false;
  const more = await runJob(node, store, 'mesh/events', async (job) => {
    for (const type of eventTypes) await job.repeat((store) => emitPage(node, job, store, type));
    return job.more;
  });
  return more ?? false;
}

async function sample(node: EventContext, store: Store, target: string, destination: Destination): Promise<void> {
  // Never given up, so its length is the time between two samples.
  if (!(await Lease.take(store, `mesh/sample/${target}`, limits.channelSampleMs))) return;
  const startedAt = performance.now();
  const totals = await destination.measure(store).catch(messageOf);
  const at = later(store, performance.now() - startedAt);
  for (const _id of new Set(messageTypesFor(node.eventKinds).map(destination.channelOf))) {
    const found = typeof totals === 'string' ? undefined : totals.get(_id);
    const update = {
      $set: { sampleError: typeof totals === 'string' ? totals : null },
      $push: { samples: pushed(found ? [{ ...found, at }] : []) },
    };
    await channelsOf(store).updateOne({ _id }, update, { upsert: true, ...store.lazily });
  }
}

/** Notes how far each topic and webhook has come, for rates and lags that any process of the node can show. */
export async function sampleChannels(node: EventContext, store: Store): Promise<void> {
  await allFinished([...node.destinations].map(([target, destination]) => sample(node, store, target, destination)));
}
