import { limits } from '../../shared/limits.ts';
import type { Report } from '../../shared/protocol/uploads-service.ts';
import type { ReportDoc } from '../../shared/store/documents.ts';
import type { Store } from '../../shared/store/store.ts';

export interface ProducerStatus extends Partial<Omit<Report, 'scanAgeMs'>> {
  name: string;
  lastSeen: Date;
  reportedAt: Date | null;
  scannedAt?: Date;
  safeToWipe: 'yes' | 'no' | 'unknown';
}

function safeToWipe(store: Store, { at, report }: ReportDoc): ProducerStatus['safeToWipe'] {
  const { waiting, sending, held, stuck, skipped, error, scanAgeMs } = report;
  const ageMs = store.now.getTime() - at.getTime();
  if (ageMs > limits.reportStaleMs) return 'unknown';
  // A held original has yet to pass its last checks.
  if (error !== null || waiting + sending + held + stuck + skipped > 0) return 'no';
  return scanAgeMs !== null && ageMs + scanAgeMs <= limits.reportStaleMs ? 'yes' : 'unknown';
}

/** Watchers report; other producers are known from the fragments that they sent. */
export async function readProducers(store: Store): Promise<ProducerStatus[]> {
  const [senders, reports] = await Promise.all([
    store.stats
      .aggregate<{ _id: string; at: Date }>([
        { $sort: { producer: -1, at: -1 } },
        { $group: { _id: '$producer', at: { $first: '$at' } } },
        { $limit: limits.page },
      ])
      .toArray(),
    store.reports.find({}, { limit: limits.page }).toArray(),
  ]);
  const producers = new Map<string, ProducerStatus>();
  for (const { _id: name, at } of senders)
    producers.set(name, { name, lastSeen: at, reportedAt: null, safeToWipe: 'unknown' });
  for (const doc of reports) {
    const { _id: name, at, report } = doc;
    const { scanAgeMs, ...account } = report;
    const scannedAt = scanAgeMs === null ? undefined : new Date(Math.max(at.getTime() - scanAgeMs, 0));
    const lastSeen = new Date(Math.max(at.getTime(), Number(producers.get(name)?.lastSeen ?? 0)));
    producers.set(name, { name, lastSeen, reportedAt: at, scannedAt, safeToWipe: safeToWipe(store, doc), ...account });
  }
  return [...producers.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}
