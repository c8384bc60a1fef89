import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { epochMs, integer, queryDate } from '../base/values.ts';
import { Absent } from './access-keys.ts';
import { ByteCount, FileId, Filename, NodeName, Producer } from './file.ts';
import { PageQuery } from './queries.ts';
import { KeyScope } from './scope.ts';

/** Who makes a request: a key by its name, or a token by its kind in brackets. */
export const Actor = v.object({ key: v.nullable(v.string()), address: v.nullable(v.string()) });
export type Actor = v.InferOutput<typeof Actor>;

/** Who deleted a file, through which node, and when. It travels with the tombstone. */
export const Deleter = v.object({ ...Actor.entries, node: NodeName, at: epochMs });
export type Deleter = v.InferOutput<typeof Deleter>;

export const auditActions = ['get', 'delete', 'restore', 'share', 'key', 'task', 'denied'] as const;
export const AuditAction = v.picklist(auditActions, `must be one of ${auditActions.join(', ')}`);

export const AuditRow = v.object({
  at: v.string(),
  node: v.string(),
  ...Actor.entries,
  action: AuditAction,
  /** These three are null unless it is about a file. */
  id: v.nullable(FileId),
  producer: v.nullable(v.string()),
  filename: v.nullable(v.string()),
  detail: v.nullable(v.string()),
  /** Above 1 where like refusals were counted together. */
  count: ByteCount,
});
export type AuditRow = v.InferOutput<typeof AuditRow>;

export const AuditPage = v.object({ rows: v.array(AuditRow), next: v.nullable(v.string()), ...Absent.entries });
export type AuditPage = v.InferOutput<typeof AuditPage>;

export const AuditFilter = v.object({
  producer: v.optional(Producer),
  prefix: v.optional(Filename),
  key: v.optional(Producer),
  action: v.optional(AuditAction),
  since: v.optional(queryDate),
  order: v.optional(v.picklist(['oldest', 'newest'], 'must be oldest or newest'), 'oldest'),
});

export const AuditQuery = v.object({ ...AuditFilter.entries, ...PageQuery.entries });
export type AuditQuery = v.InferOutput<typeof AuditQuery>;

/** A place in the order that all nodes' logs share: a row's time and its id. */
export const AuditPosition = v.strictTuple([epochMs, v.string()]);
export type AuditPosition = v.InferOutput<typeof AuditPosition>;

export const AuditScan = v.object({
  ...AuditFilter.entries,
  scope: KeyScope,
  after: v.optional(AuditPosition),
  limit: integer(1, limits.page),
});
export type AuditScan = v.InferOutput<typeof AuditScan>;

/** One node's matching rows, up to `through`. That is null at the end of its log. */
export const AuditPart = v.object({
  rows: v.array(v.tuple([AuditPosition, AuditRow])),
  through: v.nullable(AuditPosition),
});
export type AuditPart = v.InferOutput<typeof AuditPart>;
