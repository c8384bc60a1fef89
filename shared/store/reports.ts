import type { Filter } from 'mongodb';
import { groupBy } from '../base/arrays.ts';
import { hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { Report, Reporter, Starts } from '../protocol/uploads-service.ts';
import { core } from './collections.ts';
import type { ReportDoc } from './documents.ts';
import { later, type Store } from './store.ts';

// Each start of a watcher has a report of its own, which replaces those of the earlier starts in the same folder.

export type SavedReport = Pick<ReportDoc, 'at' | 'report' | 'from'>;

function reportsOf(producer: string): Filter<ReportDoc> {
  return { $or: [{ producer }, { _id: producer }] };
}

/**
 * A clone, and a mount point whose share is away, are in the same place too, and must not hide unsent files. So a
 * report is replaced only by a start whose state knows of it.
 */
function predecessorsOf({ host, path }: Reporter, after: Starts): Filter<ReportDoc>[] {
  return after.map(([startId, revision]) => ({
    'from.host': host,
    'from.path': path,
    $or: [
      { 'from.startId': startId, 'from.revision': { $lte: revision } },
      { 'from.lastSaved.0': startId, 'from.lastSaved.1': { $lte: revision } },
    ],
  }));
}

export async function saveReport(
  store: Store,
  { producer, prefix }: { producer: string; prefix?: string },
  report: Report,
  from?: Reporter,
  after: Starts = [],
): Promise<void> {
  const { reports } = store[core];
  // The first release does not say where a report is from. A key with a prefix must not replace another's.
  const unsigned = prefix ? JSON.stringify([producer, null, prefix]) : producer;
  const idOf = (startId: string): string => JSON.stringify([producer, startId]);
  const _id = from ? idOf(from.startId) : unsigned;
  if (from && !(await reports.findOne({ _id }, { projection: { _id: 1 } }))) {
    const $or = [...predecessorsOf(from, after), { _id: unsigned }];
    await reports.deleteMany({ $and: [reportsOf(producer), { $or }] }, store.lazily);
  } else if (from && after.length > 0) {
    // An earlier start's last report may have come after this one's first. A clone's that still runs never grows stale.
    const late = {
      _id: { $in: after.map(([startId]) => idOf(startId)) },
      at: { $lt: later(store, -limits.reportStaleMs) },
    };
    await reports.deleteMany({ ...late, $or: predecessorsOf(from, after) }, store.lazily);
  }
  // A report that was slow on its way must not replace a later one, such as that of the stop.
  const notLater = from && { 'from.uptimeMs': { $lte: from.uptimeMs } };
  const save = (upsert: boolean): Promise<unknown> =>
    reports.replaceOne({ _id, ...notLater }, { producer, at: store.now, report, from }, { upsert, ...store.lazily });
  // The key is taken by a later report, or by an earlier one that has just got in.
  await save(true).catch((error) => (hasCode(error, '11000') ? save(false) : Promise.reject(error)));
}

export async function forgetReports(store: Store, producer: string): Promise<number> {
  const ended = { $or: [{ 'from.stopped': true }, { at: { $lt: later(store, -limits.reportStaleMs) } }] };
  return (await store[core].reports.deleteMany({ $and: [reportsOf(producer), ended] })).deletedCount;
}

/** By producer. One whose reports do not all fit the page is left out. */
export async function readReports(store: Store): Promise<Map<string, SavedReport[]>> {
  const docs = await store[core].reports.find({}, { sort: { _id: 1 }, limit: limits.page + 1 }).toArray();
  const producerOf = ({ producer, _id }: ReportDoc): string => producer ?? _id;
  const reports = groupBy(docs, producerOf);
  const beyond = docs[limits.page];
  if (beyond) reports.delete(producerOf(beyond));
  return reports;
}
