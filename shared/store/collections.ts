import type { Collection, Db } from 'mongodb';
import type { BlobDoc } from '../blobs/mongo.ts';
import type { AccessRecord } from '../protocol/access-keys.ts';
import type {
  ChangePageDoc,
  FileDoc,
  FragmentDoc,
  LeaseDoc,
  MetaDoc,
  ReportDoc,
  RunDoc,
  StatsDoc,
} from './documents.ts';

/** The key to the core collections. The linter lets only this folder import it. */
export const core = Symbol('core collections');

/** A write through these waits for the journal, unless it passes the store's `lazily`. */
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
  accessKeys: Collection<AccessRecord>;
  runs: Collection<RunDoc>;
}

export function collectionsOf(db: Db): Collections {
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
    accessKeys: db.collection('accessKeys'),
    runs: db.collection('runs'),
  };
}
