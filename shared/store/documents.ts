import type { AuditRow } from '../protocol/audit.ts';
import type { FileHead, FileState } from '../protocol/file.ts';
import type { Fragment } from '../protocol/fragment.ts';
import type { Member } from '../protocol/members-service.ts';
import type { Marks } from '../protocol/mesh-service.ts';
import type { Delivery, ListHeader } from '../protocol/runs.ts';
import type { Report, Reporter } from '../protocol/uploads-service.ts';

// The stored format. A change that an older release would misread needs a new version and a migration.
// Format 2 adds `blob` to a fragment's record. A store is of format 1 until it has such a record.
export const formatVersion = 2;

export interface FileDoc extends FileHead, Marks {
  _id: string;
  state: FileState;
  /** It is a run's list, which people are not shown as a file. Once stored, it is never deleted. */
  run?: true;
  /** Set once --retain has found that it must wait for its run: the time that counts in place of `at`. */
  retainFrom?: Date;
  /** The list order: storedAt or deletedAt, and before either, when the file was first heard of. */
  at: Date;
  /** A bare file gets its size and digest when it completes, its sha256 from a later tick, and never an mtime. */
  manifest?: { size: number; digest: string; sha256?: string; mtime?: number };
  stride?: number | null;
  /** Once set it stays, also while damage has the file back in `receiving`. */
  storedAt?: Date;
  deletedAt?: Date;
  /** Set exactly while a deleted file's bytes are in this store's trash. */
  keptUntil?: Date;
  /** The same for each peer that has had it in its trash, in epoch milliseconds, or 0 since it left early. */
  keptBy?: Record<string, number>;

  /** A hint: fragments up to this index were seen, so a search for gaps may start behind it. */
  present?: number;
  damaged?: number[];
  /** Every fragment is here, but together they do not match the manifest. */
  mismatch?: true;
  /** A lost fragment was filled in by a source that does not vouch for the digest, which has yet to be checked. */
  unproven?: true;
  /** Peers that hold other bytes under this id. */
  conflicts?: string[];

  /** The storeIds of the peers known to hold the file whole. Once it is complete here, `copies` is one more. */
  holders?: string[];
  copies?: number;
  /** Peers that have yet to hear of the present state. */
  pending?: string[];
  /** Ticks do not announce the completion until then, since its ingest request is forwarding the file. */
  notBefore?: Date;

  // Work to do. Each field has an index that holds only the files that have it.
  unhashed?: true;
  hashing?: { next: number; state: Buffer };
  purgeAt?: Date;
  /** On a restored file, until the old one has `restoredAs`. */
  unfinishedRestore?: true;
  unloggedCompletion?: true;
  unloggedDeletion?: true;
  unloggedRestore?: true;
  /** When this store learned of `restoredAs`. */
  restoredAt?: Date;
  /** When this node is to emit the event, unless a peer has. Only a node with destinations sets these. */
  indexAt?: Date;
  unindexAt?: Date;
}

export interface FragmentDoc extends Omit<Fragment, 'index' | 'data'> {
  _id: string;
  /** Length of the stored bytes. Small ones are in `data`, large ones in a blob. */
  length: number;
  data?: Buffer;
  /** Without this, the blob is in MongoDB. */
  blob?: BlobRef;
  /** Where the bytes were before a move, until they have been removed there. */
  movedFrom?: Pick<BlobRef, 'place' | 'key'>;
  creationDate: Date;
  syncedFromConsumer?: string;
  /** Peers that took it. Those that got the whole file from its ingest request are only among the file's holders. */
  instancesSynced?: string[];
  /** The backlog: peers that this node must still send the fragment to. */
  pending?: string[];
  /** Ticks leave the fragment alone until then, since its ingest request is forwarding it. */
  notBefore?: Date;
}

export interface BlobRef {
  place: string;
  key: string;
  offset: number;
  encrypted?: true;
}

/** A folder or a bucket that this store has stamped. */
export interface PlaceDoc {
  id: string;
  /** Of the store that stamped it. A request that was under way when the database was wiped can leave another's. */
  storeId?: string;
  /** Each name under which the stamp has been seen. The last is the one that was used last. */
  targets: string[];
  bytes: number;
  /** Of the key, once anything there is encrypted. */
  keyId?: string;
  /** Why the last write failed, until one works. */
  failure?: string;
  /** Blobs of files that this store has no record of, as last counted. */
  unknownBlobs?: number;
  lost?: true;
}

export interface PeerState {
  storeId?: string;
  /** The name under which the peer answers, if it is not the expected one. */
  answersAs?: string;
  lastSeen?: Date;
  failures?: number;
  lastError?: string;
  retryAt?: Date;
  /** As of the last greeting. */
  protocol?: number;
  abilities?: string[];
  untold?: boolean;
  /** When this store first had a record of each of the peer's files. */
  comparedAt?: Date;
}

/**
 * The document `store` has the format and the storeId; `peer:<name>` has what was last seen of a peer; `member:<name>`
 * has a node that has joined or is retired, or that this node heard of when it joined; `place:<id>` has a place.
 */
export interface MetaDoc extends PeerState {
  _id: string;
  format?: number;
  lastSync?: Date;
  /** That tick found all in order. */
  idle?: boolean;
  /** The store was made under --blobs-if-new. */
  blobsIfNew?: true;
  member?: Member;
  place?: PlaceDoc;
}

export interface LeaseDoc {
  _id: string;
  owner: string;
  fence: number;
  expiresAt: Date;
  /** How often the owner has entered and not yet left. */
  count?: number;
  /** The ids of this grant's latest requests, so that a repeat does not count. */
  requests?: string[];
  /** Only the holder can move these. */
  cursors?: Record<string, unknown>;
}

/** The fragments of one producer that were stored in one second. */
export interface StatsDoc {
  _id: string;
  at: Date;
  producer: string;
  consumer: string;
  count: number;
}

/** A watcher of the first release does not say who it is, and its `_id` is its producer. */
export interface ReportDoc {
  _id: string;
  producer?: string;
  from?: Reporter;
  at: Date;
  report: Report;
}

export interface AuditDoc extends Partial<Omit<AuditRow, 'at'>> {
  _id: string;
  at: Date;
  node: string;
  action: AuditRow['action'];
}

/** What a check of a run's files has found. */
export interface RunCheck extends Pick<ListHeader, 'files' | 'size' | 'copies'> {
  deleted: number;
  missing: number;
  /** The path of one of those. */
  example?: string;
}

/** This store's notes on a run. `_id` is that of its list. */
export interface RunDoc {
  _id: string;
  /** `basis` sums up the state of the mesh in which the check was made. */
  check?: RunCheck & { basis: string };
  deliveredTo?: Delivery[];
}

export interface ChangeEntry {
  id: string;
  run?: true;
  /** `restored` is about the deleted file, and is only for readers of runs: its run may be whole again. */
  type: 'complete' | 'deleted' | 'restored';
  at: Date;
}

/** Pages are numbered from 1 without gaps, and never change. */
export interface ChangePageDoc {
  _id: number;
  nonce: string;
  entries: ChangeEntry[];
}
