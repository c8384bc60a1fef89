import { sum } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import type { FolderStatus, ProducerStatus } from '../protocol/status.ts';
import { readReports, type SavedReport } from '../store/reports.ts';
import { readSenders } from '../store/stats.ts';
import type { Store } from '../store/store.ts';
import { hasDeletionSince } from '../store/tombstones.ts';

type Verdict = Pick<FolderStatus, 'safeToWipe' | 'reason'>;

/** A held original is among them: it has yet to pass its last checks. */
const unsafe = ['waiting', 'sending', 'held', 'stuck', 'skipped'] as const;

async function verdictOf(store: Store, producer: string, { at, report, from }: SavedReport): Promise<Verdict> {
  const unknown = (reason: string): Verdict => ({ safeToWipe: 'unknown', reason });
  const { error, scanAgeMs, kept } = report;
  const ageMs = store.now.getTime() - at.getTime();
  const left = [
    ...unsafe.filter((count) => report[count] > 0).map((count) => `${report[count]} ${count}`),
    ...(error ? [error] : []),
  ];
  const isRecent = Math.abs(ageMs) <= limits.reportStaleMs;
  if (isRecent && left.length > 0) return { safeToWipe: 'no', reason: left.join(', ') };
  if (from?.stopped) return unknown('its watcher has stopped');
  if (!isRecent || scanAgeMs === null || ageMs + scanAgeMs > limits.reportStaleMs)
    return unknown('there is no recent, complete scan');
  // A watcher of the first release never looks at its kept files again. A report may take `probeMs` to arrive.
  const checkedAt = new Date(from ? at.getTime() - scanAgeMs - limits.probeMs : 0);
  if (kept > 0 && (await hasDeletionSince(store, producer, checkedAt))) {
    const why = from ? 'has not checked its kept files since' : 'is too old a release to check its kept files';
    return unknown(`a file of this producer was deleted from the mesh, and its watcher ${why}`);
  }
  return { safeToWipe: 'yes', reason: null };
}

async function folderOf(store: Store, producer: string, doc: SavedReport): Promise<FolderStatus> {
  const {
    at,
    from,
    report: { scanAgeMs, ...account },
  } = doc;
  return {
    host: from?.host ?? null,
    path: from?.path ?? null,
    stopped: from?.stopped ?? false,
    reportedAt: at.toISOString(),
    scannedAt: scanAgeMs === null ? undefined : new Date(Math.max(at.getTime() - scanAgeMs, 0)).toISOString(),
    ...(await verdictOf(store, producer, doc)),
    ...account,
  };
}

/** A yes needs every folder's. */
function producerOf(name: string, folders: FolderStatus[], sentAt = ''): ProducerStatus {
  const reportedAt =
    folders
      .map((folder) => folder.reportedAt)
      .sort()
      .at(-1) ?? '';
  const verdicts = folders.map((folder) => folder.safeToWipe);
  return {
    name,
    lastSeen: sentAt > reportedAt ? sentAt : reportedAt,
    reportedAt,
    scannedAt: folders.map((folder) => folder.scannedAt ?? '').sort()[0] || undefined,
    safeToWipe: (['no', 'unknown'] as const).find((verdict) => verdicts.includes(verdict)) ?? 'yes',
    ...Object.fromEntries(
      ([...unsafe, 'kept', 'ignored'] as const).map((count) => [count, sum(folders, (folder) => folder[count] ?? 0)]),
    ),
    error: folders.find((folder) => folder.error)?.error ?? null,
    problems: folders.flatMap((folder) => folder.problems).slice(0, limits.listedProblems),
    folders,
  };
}

/** Watchers report; other producers are known from the fragments that they sent. */
export async function readProducers(store: Store): Promise<ProducerStatus[]> {
  const [senders, reports] = await Promise.all([readSenders(store), readReports(store)]);
  const producers = new Map<string, ProducerStatus>();
  for (const { producer: name, at } of senders)
    producers.set(name, { name, lastSeen: at.toISOString(), reportedAt: null, safeToWipe: 'unknown' });
  for (const [name, docs] of reports) {
    const folders = await Promise.all(docs.map((doc) => folderOf(store, name, doc)));
    producers.set(name, producerOf(name, folders, producers.get(name)?.lastSeen));
  }
  return [...producers.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}
