import * as v from 'valibot';
import { ByteCount, FileId, StoreId } from './file.ts';
import { Report } from './uploads-service.ts';

export const PeerStatus = v.object({
  name: v.string(),
  /** The first of `urls`. */
  url: v.string(),
  urls: v.array(v.string()),
  enabled: v.boolean(),
  storeId: v.nullable(StoreId),
  /** As of the last call to it; null before the first, and while this node does not call it. */
  healthy: v.nullable(v.boolean()),
  lastSeen: v.nullable(v.string()),
  lastError: v.nullable(v.string()),
  backlog: ByteCount,
});
export type PeerStatus = v.InferOutput<typeof PeerStatus>;

/** Only a watcher reports, so other producers lack the fields of a report. */
export const ProducerStatus = v.object({
  name: v.string(),
  lastSeen: v.string(),
  reportedAt: v.nullable(v.string()),
  /** When the last complete scan of the report began. */
  scannedAt: v.optional(v.string()),
  safeToWipe: v.picklist(['yes', 'no', 'unknown']),
  ...v.partial(v.omit(Report, ['scanAgeMs'])).entries,
});
export type ProducerStatus = v.InferOutput<typeof ProducerStatus>;

const FileMention = v.object({ id: FileId, producer: v.string(), filename: v.string() });

/** What the outbox holds for one target. */
export const OutboxStatus = v.object({
  target: v.string(),
  waiting: ByteCount,
  parked: ByteCount,
  lastError: v.nullable(v.string()),
});
export type OutboxStatus = v.InferOutput<typeof OutboxStatus>;

export const ParkedMessage = v.object({
  id: v.string(),
  target: v.string(),
  topic: v.string(),
  createdAt: v.string(),
  attempts: ByteCount,
  lastError: v.string(),
});
export type ParkedMessage = v.InferOutput<typeof ParkedMessage>;

/** The reply of /status. */
export const Status = v.object({
  name: v.string(),
  storeId: StoreId,
  lastSync: v.nullable(v.string()),
  backlog: ByteCount,
  storedBytes: ByteCount,
  freeBytes: ByteCount,
  /** Free space is below the minimum, so fragments are refused. */
  full: v.boolean(),
  peers: v.array(PeerStatus),
  /** The copies that a receipt needs by default. */
  majority: ByteCount,
  retired: v.array(v.string()),
  producers: v.array(ProducerStatus),
  refill: v.object({ filesLeft: ByteCount }),
  filesShortOfCopies: ByteCount,
  idleUploads: v.array(FileMention),
  damaged: v.array(FileMention),
  conflicts: v.array(v.object({ ...FileMention.entries, peers: v.array(v.string()) })),
  outbox: v.array(OutboxStatus),
  parked: v.array(ParkedMessage),
  warnings: v.array(v.string()),
});
export type Status = v.InferOutput<typeof Status>;

const CompactDate = v.pipe(v.string(), v.regex(/^\d{14}$/, 'must be yyyyMMddHHmmss'));

/** The reply of /stats. Its dates are in UTC. */
export const Stats = v.array(
  v.object({
    startDate: CompactDate,
    endDate: CompactDate,
    /** With `by`: the producer or consumer, or null for all those beyond the `top` busiest. */
    name: v.optional(v.nullable(v.string())),
    count: ByteCount,
  }),
);
export type Stats = v.InferOutput<typeof Stats>;

/** The reply of /progress: by file id, how many of its fragments the node has. */
export const Progress = v.record(FileId, ByteCount);
export type Progress = v.InferOutput<typeof Progress>;
