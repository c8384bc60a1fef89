import type { Plugin } from '../client/index.ts';

/** Each means what the flag of `dropmesh node` with that name does. */
export interface NodeOptions {
  name: string;
  /** A MongoDB URI. The database is the URI's, else `dropmesh_NAME`. */
  mongo: string;
  /** The nodes. This node's own entry tells it where it is reached, which plug-ins and the outbox need. */
  peers?: { name: string; url: string }[];
  /** The token that may do everything, and that this node shows to its peers. Required unless `noAuth` is set. */
  token?: string;
  oldToken?: string;
  ingestTokens?: { producer: string; secret: string }[];
  readTokens?: string[];
  /** Without a token, give every right to whoever reaches the routes. */
  noAuth?: boolean;
  /** Refuse fragments when less disk than this is free; 1 GiB by default. */
  minFreeBytes?: number;
  noDelete?: boolean;
  /** 7 days by default, and 400 for the audit. */
  trashMs?: number;
  auditRetainMs?: number;
  trustProxy?: boolean;
  /** `mongo`, which is the default, a folder or `s3://BUCKET/PREFIX`. */
  blobs?: string;
  coldBlobs?: string;
  coldAfterMs?: number;
  /** The 64 hex digits themselves, not a file. */
  blobKey?: string;
  /** The default exports of plug-ins. */
  plugins?: Plugin[];
  /** What the configuration file has under `tasks`. */
  tasks?: Record<string, unknown>;
  events?: {
    /** As `--events`. */
    kinds?: ('file' | 'run')[];
    webhooks?: string[];
    webhookSecret?: string;
    kafka?: { brokers: string[]; tls?: boolean; sasl?: { mechanism: string; username: string; password: string } };
    topicPrefix?: string;
    indexUrl?: string;
  };
  /** Of the log on standard output; `warn` by default. */
  logLevel?: 'debug' | 'info' | 'warn' | 'error' | 'silent';
}

/** What `openNode` gives, and each factory takes. */
export interface DropmeshNode {
  /** Ends a running tick and closes the connection to MongoDB. Stop the server first. */
  close(): Promise<void>;
}
