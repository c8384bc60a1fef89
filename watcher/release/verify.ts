import { createHash } from 'node:crypto';
import type { TimeSlice } from '../../shared/base/time.ts';
import type { Context } from '../context.ts';
import { looksAlike, piecesOf, sourceChanged, stampAt } from '../scan/source.ts';
import { inUse, inUseReason } from '../scan/writers.ts';
import type { Drop } from '../state/drop.ts';

/** Postpones the drops whose source is open for writing, and returns the others. */
export function withoutWriters({ state }: Context, drops: Drop[]): Drop[] {
  const written = inUse(
    drops,
    (drop) => state.pathOf(drop),
    ({ record }) => record.stamp.ino,
  );
  for (const drop of written) drop.postpone('waiting', inUseReason);
  return drops.filter((drop) => !written.has(drop));
}

/** Throws unless the source's bytes are those of its receipt. The drop then has the stamp under which they were read. */
export async function verifyBytes({ state, signal }: Context, drop: Drop, slice: TimeSlice): Promise<void> {
  const path = state.pathOf(drop);
  const stamp = stampAt(path);
  if (!stamp || stamp.size !== drop.record.receipt?.size) throw sourceChanged();
  if (!drop.moved && !looksAlike(drop.record.stamp, stamp)) throw sourceChanged();
  const hash = createHash('sha256');
  for (const piece of piecesOf(path, stamp)) {
    if (slice.isOver) await slice.yield(signal);
    hash.update(piece);
  }
  if (hash.digest('hex') !== drop.record.receipt.sha256) throw sourceChanged();
  drop.verify(stamp);
}
