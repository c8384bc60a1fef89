import { idsOf } from '../base/arrays.ts';
import { enqueue, outboxOf } from '../outbox/messages.ts';
import type { FileEvent, MessageType } from '../protocol/events.ts';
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
function eventId(fileId: string, type: MessageType, replay?: Replay): string {
  return `${fileId}_${type}${replay ? `_${replay.tag}` : ''}`;
}

/** Saves the files' events in the outbox, once for each destination. */
export async function publish(
  node: EventContext,
  store: Store,
  type: MessageType,
  files: FileRecord[],
  replay?: Replay,
): Promise<void> {
  if (files.length === 0) return;
  const events = files.map((file) => {
    const meta = { message_type: type, id: eventId(file.id, type, replay), index: replay?.index ?? null };
    const event: FileEvent = { service: 'dropmesh', value: file.info(), meta };
    return { id: meta.id, body: Buffer.from(JSON.stringify(event)) };
  });
  for (const [target, destination] of node.destinations) {
    if (target !== (replay?.target ?? target)) continue;
    const messages = events.map(({ id, body }) => ({ _id: `${target}/${id}`, target, topic: `file.${type}`, body }));
    const $inc = { saved: await enqueue(store, messages) };
    await channelsOf(store).updateOne(
      { _id: destination.channelOf(type) },
      { $inc },
      { upsert: true, ...store.lazily },
    );
  }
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
  const files = await readEventStates(store, type, ids);
  const keysOf = (id: string): string[] =>
    [...node.destinations.keys()].map((target) => `${target}/${eventId(id, type)}`);
  const waiting = new Set(await outboxOf(store).distinct('_id', { _id: { $in: ids.flatMap(keysOf) } }));
  const isSending = ({ id, event }: FileEventState): boolean =>
    event === 'own' || keysOf(id).some((key) => waiting.has(key));
  const settled = files.filter((file) => file.event === 'emitted' && !isSending(file));
  return { settled: idsOf(settled), sending: idsOf(files.filter(isSending)) };
}
