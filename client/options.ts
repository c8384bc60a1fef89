import type { FileState } from '../shared/protocol/file.ts';

/** A Date, epoch milliseconds, or ISO 8601 with an offset. */
type Moment = Date | number | string;

export interface ClientOptions {
  /** A node or a gateway, such as `http://127.0.0.1:7400`. */
  url: string;
  token?: string;
  /** How long a connection may stay silent; a minute by default. A transfer that keeps moving has no deadline. */
  timeoutMs?: number;
}

export interface Abortable {
  /** Ends the call, which then fails with the signal's reason. */
  signal?: AbortSignal;
}

export interface FilesQuery extends Abortable {
  /** `node`, the default, is the list of the node that is asked. `mesh` adds what its peers have. */
  scope?: 'node' | 'mesh';
  producer?: string;
  filename?: string;
  prefix?: string;
  /** Text that the filename contains, in any case. */
  q?: string;
  since?: Moment;
  /** `complete` by default. */
  state?: FileState;
  /** With `state: 'deleted'`: only those in the trash. */
  restorable?: boolean;
  limit?: number;
  /** The previous page's `next`. */
  cursor?: string;
}

/** With neither, the rows are producers. With either, they are folders. */
export interface UsageQuery extends Abortable {
  producer?: string;
  /** Text that the filename starts with. */
  prefix?: string;
}

export interface ContentOptions extends Abortable {
  /** The file's size, if it is known. Files of up to 16 KiB that are read whole, without a signal, then share requests. */
  size?: number;
  /** The first byte, counted from 0. */
  start?: number;
  /** The last byte, which is included, as in HTTP and `fs.createReadStream`. */
  end?: number;
}

export interface PutOptions extends Abortable {
  producer: string;
  filename: string;
  /** Required for a stream: the number of bytes that it will give. */
  size?: number;
  /** Now, by default. Pass the same one again to repeat an upload without making a second file. */
  timestamp?: Moment;
  mtime?: Moment;
  /** A majority of the nodes by default. */
  copies?: number;
}

export interface DeleteOptions extends Abortable {
  /** Skip the trash, or take the file out of it, on every node. */
  purge?: boolean;
}

export interface Deletion {
  /** A majority of the nodes knows already, or all of them of a purge. Ticks tell the rest. */
  confirmed: boolean;
  /** Absent if no node is known to keep the bytes. */
  restorableUntil?: string;
  /** The nodes whose release has no trash, if there are any. The node that was asked goes by its URL. */
  older?: string[];
}

export interface KeyOptions extends Abortable {
  name: string;
  can: ('read' | 'send' | 'delete' | 'admin')[];
  /** Left out, all producers, and all names. */
  producers?: string[];
  prefix?: string;
  /** A duration such as `90d`, or a moment. Never by default. */
  expires?: Moment;
}

export interface AuditQuery extends PageQuery {
  producer?: string;
  prefix?: string;
  key?: string;
  action?: 'get' | 'delete' | 'restore' | 'share' | 'key' | 'task' | 'denied';
  /** Which rows come first; `oldest` by default. */
  order?: 'oldest' | 'newest';
  since?: Moment;
}

export interface StatsQuery extends Abortable {
  from?: Moment;
  to?: Moment;
  /** Such as `10s` or `1h`. */
  interval?: string;
  producer?: string;
  consumer?: string;
}

export interface ChangesQuery extends Abortable {
  /** The previous page's `next`. */
  after?: string;
  limit?: number;
}

export interface PageQuery extends Abortable {
  limit?: number;
  /** The previous page's `next`. */
  cursor?: string;
}

export interface TreeQuery extends PageQuery {
  /** Without one, the folders are the producers. */
  producer?: string;
  /** Below the producer. The final `/` may be left out. */
  folder?: string;
}

export interface VersionsQuery extends PageQuery {
  producer: string;
  filename: string;
}

/** Either a producer, perhaps with one of its folders, or a run by its id. */
export interface ArchiveQuery extends Abortable {
  producer?: string;
  folder?: string;
  run?: string;
}

/** Either `file` or `run`, by its id. */
export interface LinkOptions extends Abortable {
  file?: string;
  run?: string;
  /** A duration such as `'12h'`, or a date. A week by default. */
  expires?: string | Date;
}

export interface RunsQuery extends PageQuery {
  producer?: string;
  name?: string;
  prefix?: string;
  /** Closed at or after this. */
  since?: Moment;
  /** All but the deleted ones by default. */
  state?: 'complete' | 'incomplete' | 'deleted';
}

export interface NewRun extends Abortable {
  producer: string;
  /** The folder. */
  name: string;
  /** Stored files, as `put` gave them. Each one's filename is the run's name, a `/` and its path. */
  files: { path: string; timestamp: Moment; size: number; sha256: string; marker?: boolean }[];
  /** The paths of its empty folders. */
  folders?: string[];
  /** A majority of the nodes by default. */
  copies?: number;
}

export interface SearchQuery extends PageQuery {
  /** Words that a file must all have. */
  q: string;
  producer?: string;
}

export interface LockOptions extends Abortable {
  /** The node in whose store the lock lives. */
  node: string;
  key: string;
  /** Whoever gives the same one may enter too. A random one by default. */
  owner?: string;
  /** How long to wait for another owner to leave; 0 by default. */
  waitMs?: number;
  /** The node's `--lock-lease` by default. */
  leaseMs?: number;
  /** A request that is repeated with the same one counts once. */
  requestId?: string;
}
