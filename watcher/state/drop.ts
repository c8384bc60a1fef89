import * as v from 'valibot';
import { type Cutter, countFragments } from '../../shared/protocol/cutter.ts';
import { ByteCount, type FileHead, FileKey, fileId, Index, Manifest } from '../../shared/protocol/file.ts';
import type { Problem } from '../../shared/protocol/uploads-service.ts';
import { Stamp } from '../scan/stamp.ts';

/**
 * What survives a crash. It is saved before the first fragment leaves, so a restart continues the same file.
 * Its timestamp is 0 until the reading begins.
 */
export const DropRecord = v.object({
  ...FileKey.entries,
  fragmentSize: Index,
  bare: v.boolean(),
  stamp: Stamp,
  node: v.optional(v.string()),
  /** Hex protocol only, where a node cannot say what it lacks: the fragments up to here got their OK. */
  sent: v.optional(ByteCount),
  /** The manifest that a receipt confirmed, and when the hold began, by the wall clock. */
  receipt: v.optional(Manifest),
  heldAt: v.optional(v.number()),
});
export type DropRecord = v.InferOutput<typeof DropRecord>;

/** One source on its way out of the folder. */
export interface Drop {
  /** Unique, and the source's name once it is held. */
  key: string;
  record: DropRecord;
  /** The source has moved from the folder to the held originals. */
  moved: boolean;
  /** Some of it may have reached a node. */
  begun: boolean;
  /** An earlier start of the watcher has read it. */
  inherited?: boolean;
  /** It has had a receipt since this watcher started. */
  confirmed?: boolean;
  /** Why a kept source is not known to be in the mesh, whatever its receipt says. */
  doubt?: string;
  /** A node has refused a whole pass that it was in, so it gets passes of its own. */
  alone?: boolean;
  /** A sender or the releaser is at work on it. */
  busy: boolean;
  reading?: Cutter;
  /** Known once the source has been read to its end. */
  manifest?: Manifest;
  failures: number;
  /** When to try next, on the monotonic clock. */
  dueAt: number;
  problem?: Omit<Problem, 'filename'>;
}

export function totalOf({ stamp, fragmentSize }: DropRecord): number {
  return countFragments(stamp.size, fragmentSize);
}

export function identityOf(record: DropRecord): { id: string; head: FileHead } {
  const { producer, filename, timestamp, bare } = record;
  return { id: fileId(record), head: { producer, filename, timestamp, total: totalOf(record), bare } };
}
