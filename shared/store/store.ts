import type { Collection, CreateIndexesOptions, Document, WriteConcernSettings } from 'mongodb';
import { limits } from '../base/limits.ts';
import type { Timetable } from '../base/timetable.ts';
import type { BlobConnections } from '../blobs/settings.ts';
import type { Member } from '../protocol/members-service.ts';
import type { Collections } from './collections.ts';
import { core } from './collections.ts';
import type { PeerState, PlaceDoc } from './documents.ts';

export interface PeerAddress {
  name: string;
  urls: string[];
}

/** How this node calls one peer. They are this node's own business, and never travel. */
export interface PeerSettings {
  /** A peer that is not enabled is never called. It stays a member, and counts in the majority. */
  enabled: boolean;
  /** Left out, this node's own full token. */
  token?: string;
  /** Peers that have the same one share it. */
  bandwidth?: Timetable;
  /** Whether it is called through the proxy that the environment names. */
  proxy?: boolean;
  /** Idle connections that are kept for each URL. */
  pool: number;
  timeoutMs: number;
  /** With `announce`, the peer is not called before it has called this node. */
  connect: 'start' | 'announce';
  /** Of a lock that lives there, unless the request names one. */
  lockLeaseMs: number;
}

export interface Peer extends PeerAddress, PeerState {
  settings: PeerSettings;
  /** Why this node does not call it, if so. */
  closed?: string;
}

export interface OpenDatabase {
  [core]: Collections;
  /** For bookkeeping whose loss only repeats some work. */
  lazily: { writeConcern: WriteConcernSettings };
  /** For every createIndexes. */
  indexing: CreateIndexesOptions;
}

/** The store as one request, or one step of a tick, finds it. Never keep one for longer. */
export interface Store extends OpenDatabase {
  name: string;
  storeId: string;
  /** The database's clock, and `performance.now()` just after that was read. */
  now: Date;
  openedAt: number;
  format: number;
  lastSync: Date | undefined;
  /** The same, if that tick found all in order. */
  idleSync: Date | undefined;
  blobs: BlobConnections;
  /** Where new bytes go, and the folders and buckets that the store has used. */
  hotTarget: string;
  places: PlaceDoc[];
  peers: Peer[];
  /** What this node tells others of the members, the retired ones too. */
  roster: Member[];
  /** Set while this node is no member. */
  outside: 'joining' | 'retired' | undefined;
  noDelete: boolean;
  /** How long a deleted file's bytes are kept. */
  trashMs: number;
  /** Whether the node has a destination for events. */
  emits: boolean;
}

type OwnName =
  'outbox' | 'channels' | 'tasks' | 'taskRanges' | 'taskFailures' | 'exportFolders' | 'segments' | 'peerStatus';

/** A collection that belongs to one of the optional parts, which alone knows its documents. */
export function ownCollection<Doc extends Document>(store: Store, name: OwnName): Collection<Doc> {
  return store[core].db.collection(name);
}

export function peerNamed(store: Store, name: string | undefined): Peer | undefined {
  return store.peers.find((peer) => peer.name === name);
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

export const outboxIndex = { target: 1, dueAt: 1, topic: 1 } as const;
