import type { AuditContext } from '../../shared/access/audit-log.ts';
import type { ReadContext } from '../../shared/files/reader.ts';
import type { Caller } from '../../shared/http/server/access.ts';
import type { HttpContext, RequestContext } from '../../shared/http/server/app.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import type { Buckets } from './buckets.ts';

export type S3Context = HttpContext & ReadContext & Uses<'database'> & AuditContext;

/** A request about one bucket that has been admitted. */
export interface S3Request {
  node: S3Context;
  buckets: Buckets;
  c: RequestContext;
  caller: Caller;
  query: URLSearchParams;
  bucket: string;
  producer: string;
}

/** Clients take 32 hex digits for an MD5, and check it. With a dash it is that of an upload in parts, which none can. */
export function etagOf({ id }: FileInfo): string {
  return `"${id}-1"`;
}

/** The version's own time, which is the same on every node. Headers have no milliseconds. */
export function lastModifiedOf({ timestamp }: FileInfo): Date {
  return new Date(Math.floor(Date.parse(timestamp) / 1000) * 1000);
}
