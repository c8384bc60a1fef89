import { idsOf } from '../base/arrays.ts';
import { enqueue, outboxOf } from '../outbox/messages.ts';
import type { AnyMessageType } from '../protocol/events.ts';
import { topicOf } from '../protocol/events.ts';
import type { FileInfo } from '../protocol/listings.ts';
import { isRunList, type RunInfo } from '../protocol/runs.ts';
import type { FileRecord } from '../store/files.ts';
import { type EventType, type FileEventState, readEventStates } from '../store/pending-events.ts';
import type { Store } from '../store/store.ts';
import { channelsOf, type EventContext } from './channels.ts';

/** What sets the messages of one replay apart. */
export interface Replay {
  tag: string;
  index?: string;
  /** Every destination by default. */
  target?: string;
}

/** The same on every node, and without a dot, which a webhook's signature uses as a separator. */
function eventId(fileId: string, type: AnyMessageType, replay?: Replay): string {
  return `${fileId}_${type}${replay ? `_${replay.tag}` : ''}`;
}

/** Saves events in the outbox, once for each destination. */
export async function publish(
  node: EventContext,
  store: Store,
  type: AnyMessageType,
  subjects: { info(): FileInfo | RunInfo }[],
  replay?: Replay,
): Promise<void> {
  if (subjects.length === 0) return;
  const events = subjects.map((subject) => {
    const value = subject.info();
    const meta = { message_type: type, id: eventId(value.id, type, replay), index: replay?.index ?? null };
    return { id: meta.id, body: Buffer.from(JSON.stringify({ service: 'dropmesh', value, meta })) };
  });
  for (const [target, destination] of node.destinations) {
    if (target !== (replay?.target ?? target)) continue;
    const messages = events.map(({ id, body }) => ({ _id: `${target}/${id}`, target, topic: topicOf(type), body }));
    const $inc = { saved: await enqueue(store, messages) };
    await channelsOf(store).updateOne(
      { _id: destination.channelOf(type) },
      { $inc },
      { upsert: true, ...store.lazily },
    );
  }
}

export function isEmitted({ eventKinds }: EventContext, file: FileRecord): boolean {
  return eventKinds.includes(isRunList(file) ? 'run' : 'file');
}

/**
 * What this node tells a peer that is about to emit these events. `settled` are those that have been delivered, or
 * whose change is older than the destinations. A node without destinations has nothing to say.
 */
export async function standingOfEvents(
  node: EventContext,
  store: Store,
  type: EventType,
  ids: string[],
): Promise<{ settled: string[]; sending: string[] }> {
  if (!store.emits) return { settled: [], sending: [] };
  // The records first: an event enters the outbox before it stops being pending.
  const files = (await readEventStates(store, type, ids)).filter((file) => isEmitted(node, file));
  const keysOf = (file: FileRecord): string[] =>
    [...node.destinations.keys()].map((target) => `${target}/${eventId(file.id, isRunList(file) ? 'run' : type)}`);
  const waiting = new Set(await outboxOf(store).distinct('_id', { _id: { $in: files.flatMap(keysOf) } }));
  const isSending = (file: FileEventState): boolean =>
    file.event === 'own' || keysOf(file).some((key) => waiting.has(key));
  const settled = files.filter((file) => file.event === 'emitted' && !isSending(file));
  return { settled: idsOf(settled), sending: idsOf(files.filter(isSending)) };
}
