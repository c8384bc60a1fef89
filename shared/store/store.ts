import type { Collection, CreateIndexesOptions, Db, WriteConcernSettings } from 'mongodb';
import { limits } from '../base/limits.ts';
import type { PeerSettings } from '../mesh/settings.ts';
import type { Member } from '../protocol/members-service.ts';
import type {
  BlobDoc,
  ChangePageDoc,
  FileDoc,
  FragmentDoc,
  LeaseDoc,
  MetaDoc,
  PeerState,
  ReportDoc,
  StatsDoc,
} from './documents.ts';

export interface PeerAddress {
  name: string;
  urls: string[];
}

export interface Peer extends PeerAddress, PeerState {
  settings: PeerSettings;
  /** Why this node does not call it, if so. */
  closed?: string;
}

/** A write through these waits for the journal, unless it passes `lazily`. */
export interface Collections {
  db: Db;
  files: Collection<FileDoc>;
  fragments: Collection<FragmentDoc>;
  blobs: Collection<BlobDoc>;
  meta: Collection<MetaDoc>;
  leases: Collection<LeaseDoc>;
  stats: Collection<StatsDoc>;
  reports: Collection<ReportDoc>;
  changes: Collection<ChangePageDoc>;
  /** For bookkeeping whose loss only repeats some work. */
  lazily: { writeConcern: WriteConcernSettings };
  /** For every createIndexes. */
  indexing: CreateIndexesOptions;
}

/** The store as one request, or one step of a tick, finds it. Never keep one for longer. */
export interface Store extends Collections {
  name: string;
  storeId: string;
  /** The database's clock. */
  now: Date;
  lastSync: Date | undefined;
  peers: Peer[];
  /** What this node tells others of the members, the retired ones too. */
  roster: Member[];
  /** Set while this node is no member. */
  outside: 'joining' | 'retired' | undefined;
  noDelete: boolean;
  /** Whether the node has a destination for events. */
  emits: boolean;
}

export function collectionsOf(db: Db, lazy: WriteConcernSettings, indexing: CreateIndexesOptions): Collections {
  return {
    db,
    files: db.collection('files'),
    fragments: db.collection('fragments'),
    blobs: db.collection('blobs'),
    meta: db.collection('meta'),
    leases: db.collection('leases'),
    stats: db.collection('stats'),
    reports: db.collection('reports'),
    changes: db.collection('changes'),
    lazily: { writeConcern: lazy },
    indexing,
  };
}

export function peerNames(store: Store): string[] {
  return store.peers.map((peer) => peer.name);
}

export function majorityOf(store: Store): number {
  return Math.floor((store.peers.length + 1) / 2) + 1;
}

/** Whether this happened a moment ago. After the clock has been set back, a time far ahead did not. */
export function isFresh(store: Store, at: Date): boolean {
  return Math.abs(store.now.getTime() - at.getTime()) < limits.freshMs;
}

export function later(store: Store, ms: number): Date {
  return new Date(store.now.getTime() + ms);
}
