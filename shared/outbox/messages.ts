import type { AnyBulkWriteOperation, Collection, Filter } from 'mongodb';
import { limits } from '../base/limits.ts';
import { insertNew } from '../base/mongo-insert.ts';
import { backoffMs } from '../base/time.ts';
import type { OutboxChoice } from '../protocol/calls-service.ts';
import type { FileEvent, RunEvent } from '../protocol/events.ts';
import type { OutboxStatus, ParkedMessage } from '../protocol/status.ts';
import { outboxIndex, ownCollection, type Store } from '../store/store.ts';
import { readPauses } from './target.ts';

export interface Message {
  /** The receiver gets it too, or of an event its last part, and can tell a repeat by it. */
  _id: string;
  /** Such as `node:b`. What stands before the colon is its kind. */
  target: string;
  /** For a call, `service.method`; for an event, `file.` and its type. */
  topic: string;
  body: Buffer;
}

export interface OutboxDoc extends Message {
  createdAt: Date;
  /** Null while the message is parked. */
  dueAt: Date | null;
  /** The tries that its target refused. Those that found the target away do not count. */
  attempts: number;
  lastError?: string;
  size: number;
}

export function outboxOf(store: Store): Collection<OutboxDoc> {
  return ownCollection(store, 'outbox');
}

/** Resolves, with how many are new, once the journal has them. One whose id is waiting already is passed over. */
export async function enqueue(store: Store, messages: Message[]): Promise<number> {
  const { now } = store;
  const docs = messages.map((message) => ({
    ...message,
    size: message.body.length,
    createdAt: now,
    dueAt: now,
    attempts: 0,
  }));
  return docs.length - (await insertNew(outboxOf(store), docs)).size;
}

export function targetsOf(store: Store): Promise<string[]> {
  return outboxOf(store).distinct('target');
}

/** The messages that have been due longest, without their bodies. */
export function findDue(store: Store, target: string, limit: number): Promise<Pick<OutboxDoc, '_id' | 'size'>[]> {
  const options = { sort: { dueAt: 1 }, limit, batchSize: limit + 1, projection: { size: 1 } } as const;
  return outboxOf(store)
    .find({ target, dueAt: { $lte: store.now } }, options)
    .toArray();
}

/** As many of the due messages as fit one batch, and at least one. */
export async function loadDue(store: Store, target: string, limit: number): Promise<OutboxDoc[]> {
  let bytes = 0;
  const fitting = (await findDue(store, target, limit)).filter(({ size }, i) => {
    bytes += size;
    return i === 0 || bytes <= limits.batchBytes;
  });
  if (fitting.length === 0) return [];
  const filter = { _id: { $in: fitting.map(({ _id }) => _id) } };
  return outboxOf(store)
    .find(filter, { sort: { dueAt: 1 }, batchSize: limit + 1 })
    .toArray();
}

export interface Failure {
  message: string;
  /** The target did not answer, or asked for a pause, which says nothing against the message. */
  away: boolean;
}

function afterFailure({ attempts }: OutboxDoc, { message: lastError, away }: Failure, maxAttempts: number): object {
  // To the back of the line, in case it was this message that the target could not bear.
  if (away) return { dueAt: '$$NOW', lastError: { $literal: lastError } };
  const waitMs = backoffMs(attempts + 1, limits.outboxBackoffMinMs, limits.outboxBackoffMaxMs);
  const dueAt = attempts + 1 >= maxAttempts ? null : { $add: ['$$NOW', waitMs] };
  return { dueAt, attempts: attempts + 1, lastError: { $literal: lastError } };
}

/** A crash before this, or its loss, only has the messages delivered again. */
export async function settle(
  store: Store,
  messages: OutboxDoc[],
  failures: (Failure | undefined)[],
  maxAttempts: number,
): Promise<void> {
  const delivered = messages.filter((_, i) => !failures[i]).map(({ _id }) => _id);
  const writes: AnyBulkWriteOperation<OutboxDoc>[] = messages.flatMap((message, i) => {
    const failure = failures[i];
    if (!failure) return [];
    return {
      updateOne: { filter: { _id: message._id }, update: [{ $set: afterFailure(message, failure, maxAttempts) }] },
    };
  });
  if (delivered.length > 0) writes.push({ deleteMany: { filter: { _id: { $in: delivered } } } });
  await outboxOf(store).bulkWrite(writes, { ordered: false, ...store.lazily });
}

function filterOf({ target, ids }: OutboxChoice): Filter<OutboxDoc> {
  return { ...(target !== undefined && { target }), ...(ids && { _id: { $in: ids } }) };
}

/** Gives the messages that have failed a fresh start. */
export async function retry(store: Store, choice: OutboxChoice): Promise<number> {
  const filter = { ...filterOf(choice), attempts: { $gt: 0 } };
  return (await outboxOf(store).updateMany(filter, { $set: { dueAt: store.now, attempts: 0 } })).matchedCount;
}

/** Only parked messages, unless their target is `gone`, which leaves the others waiting for ever. */
export async function discard(store: Store, choice: OutboxChoice, gone: boolean): Promise<number> {
  return (await outboxOf(store).deleteMany({ ...filterOf(choice), ...(!gone && { dueAt: null }) })).deletedCount;
}

/** One line for each target that has messages. A count stops at `limit`. */
export async function readOutbox(store: Store, limit?: number): Promise<OutboxStatus[]> {
  const pauses = await readPauses(store, await targetsOf(store));
  const options = { hint: outboxIndex, limit };
  return Promise.all(
    [...pauses].map(async ([target, pause]) => {
      const waiting = { target, dueAt: { $gte: new Date(0) } };
      // The line is by due time. An old message is at its front while the target is away, and at its back if refused.
      const projection = { lastError: 1, createdAt: 1 };
      const first = await outboxOf(store).findOne(waiting, { sort: { dueAt: 1 }, projection });
      const last = await outboxOf(store).findOne(waiting, { sort: { dueAt: -1 }, projection });
      const since = first && last && Math.min(first.createdAt.getTime(), last.createdAt.getTime());
      return {
        target,
        waiting: await outboxOf(store).countDocuments(waiting, options),
        parked: await outboxOf(store).countDocuments({ target, dueAt: null }, options),
        lastError: pause?.lastError ?? last?.lastError ?? null,
        waitingSince: since ? new Date(since).toISOString() : null,
      };
    }),
  );
}

export async function readParked(store: Store, lines: OutboxStatus[]): Promise<ParkedMessage[]> {
  const targets = lines.filter(({ parked }) => parked > 0).map(({ target }) => target);
  if (targets.length === 0) return [];
  // A call's body may be large, and names no file.
  const body = { $cond: [{ $regexMatch: { input: '$target', regex: '^node:' } }, '$$REMOVE', '$body'] };
  const projection = { target: 1, topic: 1, createdAt: 1, attempts: 1, lastError: 1, body };
  const options = { limit: limits.listedProblems, projection };
  const docs = await outboxOf(store)
    .find({ target: { $in: targets }, dueAt: null }, options)
    .toArray();
  return docs.map(({ _id: id, target, topic, createdAt, attempts, lastError = '', body }) => {
    return { id, target, topic, createdAt: createdAt.toISOString(), attempts, lastError, ...(body && subjectOf(body)) };
  });
}

function subjectOf(event: Buffer): Pick<ParkedMessage, 'producer' | 'filename'> {
  const { value }: FileEvent | RunEvent = JSON.parse(event.toString());
  return { producer: value.producer, filename: 'name' in value ? `${value.name}/` : value.filename };
}
