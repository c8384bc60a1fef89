import { limits } from '../../shared/limits.ts';
import type { Documents } from './documents.ts';
import { changedAt, checkId, type Fields, rowOf, type Table } from './model.ts';
import type { Reading, Rows } from './rows.ts';

export interface Sides {
  rows: Rows;
  documents: Documents;
}

/**
 * In Cassandra the later write time wins, whenever a write lands. So ours is dated back, to just above what we read or
 * to a minute before we read, and loses against every write that we did not see. Resolves with false if it lost.
 */
async function writeRow(
  rows: Rows,
  table: Table,
  id: string,
  values: Map<string, string | null>,
  seen: Reading,
): Promise<boolean> {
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

/** Brings one record to the same state on both sides, and says what that took. `listed` is its row as a page had it. */
export async function reconcile(
  { rows, documents }: Sides,
  table: Table,
  id: string,
  listed: Fields | undefined,
  dryRun: boolean,
): Promise<string> {
  checkId(table, id);
  const document = await documents.get(table, id);
  const documentAt = document && changedAt(document._source, 'document');
  const isBehind = (row: Fields | undefined): boolean =>
    !row || (documentAt !== undefined && changedAt(row, 'row') < documentAt);
  const reading = isBehind(listed) ? await rows.read(table, id) : undefined;
  const row = reading ? reading.fields : listed;
  if (document && reading && isBehind(row)) {
    const values = rowOf(table, id, document._source);
    if (!dryRun && !(await writeRow(rows, table, id, values, reading))) return 'overtaken';
    return row ? 'row updated' : 'row created';
  }
  if (!row) return 'gone';
  if (changedAt(row, 'row') === documentAt) return 'equal';
  if (!dryRun) await documents.put(table, id, row, document);
  return document ? 'document updated' : 'document created';
}
