import { limits } from '../../shared/base/limits.ts';
import type { Documents } from './documents.ts';
import type { RowValues } from './model.ts';
import { changedAt, checkId, rowOf, type Table } from './model.ts';
import type { Reading, Rows } from './rows.ts';

export interface Sides {
  rows: Rows;
  documents: Documents;
}

/**
 * In Cassandra the later write time wins, whenever a write lands. So ours is dated back, to just above what we read or
 * to a minute before we read, and loses against every write that we did not see. Resolves with false if it lost.
 */
async function writeRow(rows: Rows, table: Table, id: string, values: RowValues, seen: Reading): Promise<boolean> {
  const backdated = seen.startedAt - BigInt(limits.backdateMs) * 1000n;
  const writeTime = seen.lastWrite >= backdated ? seen.lastWrite + 1n : backdated;
  await rows.write(table, id, values, writeTime);
  const { fields, lastWrite } = await rows.read(table, id);
  if (lastWrite > writeTime) return false;
  // A deletion shows no write time, and one from before our reading may be hiding some of our values.
  const hidden = [...values].some(([column, value]) => value !== null && (fields?.[column] ?? null) === null);
  if (hidden && seen.startedAt > writeTime) await rows.write(table, id, values, seen.startedAt);
  return true;
}

/** Brings one record to the same state on both sides, and says what that took. `listedAt` is its row's time as a page had it. */
export async function reconcile(
  { rows, documents }: Sides,
  table: Table,
  id: string,
  listedAt: string | undefined,
  dryRun: boolean,
): Promise<string> {
  checkId(table, id);
  const document = await documents.get(table, id);
  const documentAt = document && changedAt(document._source, 'document');
  if (document && String(documentAt) === listedAt) return 'equal';
  // The page may be days old, if this is a retry.
  const reading = await rows.read(table, id);
  const row = reading.fields;
  const rowAt = row && changedAt(row, 'row');
  if (rowAt === documentAt) return row ? 'equal' : 'gone';
  if (row && (documentAt === undefined || (rowAt ?? 0n) > documentAt)) {
    if (!dryRun) await documents.put(table, id, row, document);
    return document ? 'document updated' : 'document created';
  }
  const values = rowOf(table, id, document?._source ?? {});
  if (!dryRun && !(await writeRow(rows, table, id, values, reading))) return 'overtaken';
  return row ? 'row updated' : 'row created';
}
