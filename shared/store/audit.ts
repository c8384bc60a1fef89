import { randomUUID } from 'node:crypto';
import type { Collection, Filter } from 'mongodb';
import { limits } from '../base/limits.ts';
import { insertNew } from '../base/mongo-insert.ts';
import type { Actor, AuditPart, AuditPosition, AuditRow, AuditScan } from '../protocol/audit.ts';
import { sha256 } from '../protocol/file.ts';
import type { FileMention } from '../protocol/status.ts';
import { core } from './collections.ts';
import type { AuditDoc } from './documents.ts';
import { within, withPrefix } from './select.ts';
import { auditIndex } from './setup.ts';
import type { Store } from './store.ts';
import { later } from './store.ts';
import type { Deletion } from './tombstones.ts';

/** Its writes reach the journal a moment later, or with the next write that waits for it. */
function logOf(store: Store): Collection<AuditDoc> {
  return store[core].db.collection('audit', store.lazily);
}

export interface AuditEntry {
  actor: Actor;
  action: AuditRow['action'];
  file?: FileMention;
  detail?: string;
  /** For a row that is written a while after its request. */
  at?: Date;
}

function docOf(
  store: Store,
  { actor, action, file, detail, at = store.now }: AuditEntry,
  _id: string = randomUUID(),
): AuditDoc {
  const { id, producer, filename } = file ?? {};
  const { key, address } = actor;
  return { _id, at, node: store.name, key, address, action, id, producer, filename, detail };
}

/** A cursor can hold the id of a row outside its reader's scope, so an id must tell nothing. */
function rowIdOf(...parts: unknown[]): string {
  return sha256(JSON.stringify(parts)).slice(0, 32);
}

export async function writeAudit(store: Store, entries: AuditEntry[]): Promise<void> {
  await insertNew(
    logOf(store),
    entries.map((entry) => docOf(store, entry)),
  );
}

/** Every store that hears of a deletion writes the same row, so it outlives the node that took it. */
export async function auditDeletions(store: Store, deletions: (Deletion & { id: string })[]): Promise<void> {
  const docs = deletions.flatMap(({ id, head, deletedBy: actor }) => {
    if (!actor) return [];
    const doc = docOf(store, { actor, action: 'delete', file: { ...head, id } }, rowIdOf(id, actor.node, actor.at));
    return [{ ...doc, at: new Date(actor.at), node: actor.node }];
  });
  await insertNew(logOf(store), docs);
}

export interface Download extends Pick<AuditEntry, 'at' | 'detail'> {
  actor: Actor;
  file: FileMention;
  isRange: boolean;
}

export const hourMs = 3_600_000;

/** A range gets no row if its reader has one for the file from this hour or the last. */
export async function auditDownloads(store: Store, downloads: Download[]): Promise<void> {
  const hour = Math.floor(store.now.getTime() / hourMs);
  const idIn = (hour: number, { actor, file, detail }: Download): string =>
    `${hour} ${rowIdOf(file.id, actor.key, actor.address, detail)}`;
  const docFor = (download: Download, id?: string): AuditDoc => docOf(store, { ...download, action: 'get' }, id);
  const $in = downloads.filter(({ isRange }) => isRange).map((download) => idIn(hour - 1, download));
  const earlier = new Set($in.length > 0 ? await logOf(store).distinct('_id', { _id: { $in } }) : []);
  const fresh = downloads.filter((download) => !(download.isRange && earlier.has(idIn(hour - 1, download))));
  const taken = await insertNew(
    logOf(store),
    fresh.map((download) => docFor(download, idIn(hour, download))),
  );
  const repeats = fresh.filter(({ isRange }, position) => !isRange && taken.has(position));
  await insertNew(
    logOf(store),
    repeats.map((download) => docFor(download)),
  );
}

/** Adds to the count of the row with each id. */
export async function auditRefusals(store: Store, counts: [id: string, AuditEntry, count: number][]): Promise<void> {
  const operations = counts.map(([_id, entry, count]) => ({
    updateOne: { filter: { _id }, update: { $setOnInsert: docOf(store, entry, _id), $inc: { count } }, upsert: true },
  }));
  if (operations.length > 0) await logOf(store).bulkWrite(operations, { ordered: false });
}

function positionOf({ at, _id }: AuditDoc): AuditPosition {
  return [at.getTime(), _id];
}

function rowOf(doc: AuditDoc): AuditRow {
  const { node, key = null, address = null, action, id = null, producer = null, filename = null } = doc;
  const { detail = null, count = 1 } = doc;
  return { at: doc.at.toISOString(), node, key, address, action, id, producer, filename, detail, count };
}

/** The next rows that match, among a bounded number: the log has no index for its filters. */
export async function scanAudit(store: Store, scan: AuditScan): Promise<AuditPart> {
  const { producer, prefix, key, action, since = 0, scope, after } = scan;
  const limit = Math.min(scan.limit, limits.auditPage);
  const [direction, from, beyond, upTo] =
    scan.order === 'newest' ? ([-1, '$lte', '$lt', '$gte'] as const) : ([1, '$gte', '$gt', '$lte'] as const);
  const at = new Date(after?.[0] ?? 0);
  const behind = after ? { at: { [from]: at }, $or: [{ at: { [beyond]: at } }, { _id: { [beyond]: after[1] } }] } : {};
  const rest: Filter<AuditDoc> = { $and: [{ at: { $gte: new Date(since) } }, behind] };
  const order = { hint: auditIndex, sort: { at: direction, _id: direction } };
  const edge = await logOf(store).findOne(rest, { ...order, skip: limits.auditScan - 1, projection: { at: 1 } });
  const wanted = [{ producer, key, action }, withPrefix(prefix), within(scope)] as Filter<AuditDoc>[];
  const found = await logOf(store)
    .find({ $and: [rest, ...(edge ? [{ at: { [upTo]: edge.at } }] : []), ...wanted] }, { ...order, limit })
    .toArray();
  const last = found[limit - 1] ?? edge;
  return { rows: found.map((doc) => [positionOf(doc), rowOf(doc)]), through: last && positionOf(last) };
}

/** Removes one page of the rows that are too old. True if more may be left. */
export async function pruneAudit(store: Store, retainMs: number): Promise<boolean> {
  const old = { at: { $lt: later(store, -Math.min(retainMs, store.now.getTime())) } };
  const found = await logOf(store)
    .find(old, { limit: limits.page, projection: { _id: 1 } })
    .toArray();
  if (found.length > 0) await logOf(store).deleteMany({ _id: { $in: found.map(({ _id }) => _id) } });
  return found.length === limits.page;
}
