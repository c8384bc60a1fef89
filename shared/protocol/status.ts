import * as v from 'valibot';
import { ByteCount, FileId, StoreId } from './file.ts';
import { Behind } from './listings.ts';
import { Report } from './uploads-service.ts';
import { Amount } from './usage.ts';

// A field that a node of the first release does not send is optional.

const FileMention = v.object({ id: FileId, producer: v.string(), filename: v.string() });
export type FileMention = v.InferOutput<typeof FileMention>;

/** What the outbox holds for one target. */
export const OutboxStatus = v.object({
  target: v.string(),
  waiting: ByteCount,
  parked: ByteCount,
  lastError: v.nullable(v.string()),
  /** Some waiting message was saved this long ago. */
  waitingSince: v.optional(v.nullable(v.string())),
});
export type OutboxStatus = v.InferOutput<typeof OutboxStatus>;

export const ParkedMessage = v.object({
  id: v.string(),
  target: v.string(),
  topic: v.string(),
  createdAt: v.string(),
  attempts: ByteCount,
  lastError: v.string(),
  /** Of an event: its file, or its run with a final `/`. */
  producer: v.optional(v.string()),
  filename: v.optional(v.string()),
});
export type ParkedMessage = v.InferOutput<typeof ParkedMessage>;

export const Finding = v.object({
  /** A problem needs someone; a note is worth knowing, or mends itself. */
  level: v.picklist(['problem', 'note']),
  /** A word for the rule, and the node, producer, target or task that it is about. */
  kind: v.string(),
  subject: v.string(),
  /** The node that has found it. */
  node: v.string(),
  message: v.string(),
  /** What to do about it. */
  advice: v.optional(v.string()),
  details: v.array(v.string()),
  files: v.optional(v.array(FileMention)),
});
export type Finding = v.InferOutput<typeof Finding>;

/** A folder or a bucket with bytes of this node. */
export const PlaceStatus = v.object({
  target: v.string(),
  /** That of --blobs, that of --cold-blobs, or one that no flag names any more. */
  role: v.picklist(['hot', 'cold', 'earlier']),
  /** Why it cannot be used now. */
  error: v.nullable(v.string()),
  bytes: ByteCount,
  freeBytes: v.nullable(ByteCount),
  encrypted: v.boolean(),
  /** The server and the bucket. */
  bucket: v.nullable(v.string()),
  /** Blobs of files that the node has no record of, as last counted. */
  unknownBlobs: ByteCount,
  otherStores: v.array(v.object({ storeId: v.string(), node: v.nullable(v.string()) })),
});
export type PlaceStatus = v.InferOutput<typeof PlaceStatus>;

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
  /** As of its last greeting; null before the first. */
  protocol: v.optional(v.nullable(ByteCount)),
  abilities: v.optional(v.array(v.string())),
  /** These four are from its own status, while that is recent. */
  buckets: v.optional(v.array(v.string())),
  filesMissing: v.optional(ByteCount),
  outbox: v.optional(v.array(OutboxStatus)),
  parked: v.optional(v.array(ParkedMessage)),
});
export type PeerStatus = v.InferOutput<typeof PeerStatus>;

const Verdict = v.picklist(['yes', 'no', 'unknown']);

/** One drop folder, by its watcher's last report. */
export const FolderStatus = v.object({
  /** Null for a watcher of the first release. */
  host: v.nullable(v.string()),
  path: v.nullable(v.string()),
  stopped: v.boolean(),
  reportedAt: v.string(),
  /** When the last complete scan of the report began. */
  scannedAt: v.optional(v.string()),
  safeToWipe: Verdict,
  /** Why it is not a yes. */
  reason: v.nullable(v.string()),
  ...v.omit(Report, ['scanAgeMs']).entries,
});
export type FolderStatus = v.InferOutput<typeof FolderStatus>;

/** All the folders of one name together. Only a watcher reports, so other producers lack the fields of a report. */
export const ProducerStatus = v.object({
  name: v.string(),
  lastSeen: v.string(),
  reportedAt: v.nullable(v.string()),
  /** The oldest of the folders' scans. */
  scannedAt: v.optional(v.string()),
  safeToWipe: Verdict,
  ...v.partial(v.omit(Report, ['scanAgeMs', 'blocking'])).entries,
  folders: v.optional(v.array(FolderStatus)),
});
export type ProducerStatus = v.InferOutput<typeof ProducerStatus>;

/** A task that has failed, has failed items, or waits after an error. */
const TroubledTask = v.object({
  id: v.string(),
  type: v.string(),
  state: v.string(),
  failed: ByteCount,
  error: v.nullable(v.string()),
});
export type TroubledTask = v.InferOutput<typeof TroubledTask>;

/** The reply of /status. */
export const Status = v.object({
  name: v.string(),
  storeId: StoreId,
  /** The clock of the node's database. */
  now: v.optional(v.string()),
  findings: v.optional(v.array(Finding)),
  behind: v.optional(v.nullable(Behind)),
  lastSync: v.nullable(v.string()),
  /** Where each `backlog` and `filesShortOfCopies` stop counting. */
  countLimit: v.optional(ByteCount),
  backlog: ByteCount,
  storedBytes: ByteCount,
  /** Plain sizes. It stops counting at 100,000 files. */
  trash: v.optional(Amount),
  /** Set for a key with a scope. What cannot be counted for its files alone is then 0 or empty. */
  scoped: v.optional(v.literal(true)),
  freeBytes: ByteCount,
  /** Free space is below the minimum, so fragments are refused. */
  full: v.boolean(),
  minFreeBytes: v.optional(ByteCount),
  places: v.optional(v.array(PlaceStatus)),
  /** Large bytes wait for move-blobs: in MongoDB, or in a place that was given up as lost. */
  leftInMongo: v.optional(v.boolean()),
  lostBytes: v.optional(v.boolean()),
  peers: v.array(PeerStatus),
  /** The copies that a receipt needs by default. */
  majority: ByteCount,
  retired: v.array(v.string()),
  producers: v.array(ProducerStatus),
  refill: v.object({
    filesLeft: ByteCount,
    /** Those that a peer holds whole, and whether they are more than the usual traffic. */
    filesMissing: v.optional(ByteCount),
    overdue: v.optional(v.boolean()),
  }),
  filesShortOfCopies: ByteCount,
  idleUploads: v.array(FileMention),
  damaged: v.array(FileMention),
  conflicts: v.array(v.object({ ...FileMention.entries, peers: v.array(v.string()) })),
  outbox: v.array(OutboxStatus),
  parked: v.array(ParkedMessage),
  troubledTasks: v.optional(v.array(TroubledTask)),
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
