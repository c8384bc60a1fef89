import type { NodeContext } from '../../node/context.ts';
import { enqueue, outboxOf } from '../outbox/messages.ts';
import type { FileEvent, MessageType } from '../protocol/events.ts';
import type { FileDoc } from '../store/documents.ts';
import { findFiles, infoOf } from '../store/file-docs.ts';
import { claimed, type MarkType, markOf } from '../store/pending-events.ts';
import type { Store } from '../store/store.ts';
import { channelsOf } from './channels.ts';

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
  node: NodeContext,
  store: Store,
  type: MessageType,
  files: FileDoc[],
  replay?: Replay,
): Promise<void> {
  if (files.length === 0) return;
  const events = files.map((file) => {
    const meta = { message_type: type, id: eventId(file._id, type, replay), index: replay?.index ?? null };
    const event: FileEvent = { service: 'dropmesh', value: infoOf(store, file), meta };
    return { id: meta.id, body: Buffer.from(JSON.stringify(event)) };
  });
  for (const [target, destination] of node.extensions.destinations) {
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
 * What this node tells a peer whose mark has come due. A record without a mark means that the event is out, or that the
 * change is older than the destinations. A node without destinations has no marks, and so nothing to say.
 */
export async function standingOfEvents(
  node: NodeContext,
  store: Store,
  type: MarkType,
  ids: string[],
): Promise<{ settled: string[]; sending: string[] }> {
  if (!store.emits) return { settled: [], sending: [] };
  // The marks first: an event enters the outbox before its mark is taken off.
  const files = [...(await findFiles(store, ids)).values()];
  const keysOf = (id: string): string[] =>
    [...node.extensions.destinations.keys()].map((target) => `${target}/${eventId(id, type)}`);
  const waiting = new Set(await outboxOf(store).distinct('_id', { _id: { $in: ids.flatMap(keysOf) } }));
  const isSending = (file: FileDoc): boolean =>
    file[markOf[type]]?.getTime() === claimed.getTime() || keysOf(file._id).some((key) => waiting.has(key));
  const hasHappened = (file: FileDoc): boolean =>
    Boolean(type === 'index' ? file.storedAt && !file.unhashed : file.deletedAt);
  return {
    settled: files.filter((file) => hasHappened(file) && !file[markOf[type]] && !isSending(file)).map(({ _id }) => _id),
    sending: files.filter(isSending).map(({ _id }) => _id),
  };
}
