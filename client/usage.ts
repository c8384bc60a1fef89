import { pagesOf } from '../shared/base/paging.ts';
import { Tally } from '../shared/protocol/tally.ts';
import type { Usage, UsagePage } from '../shared/protocol/usage.ts';
import type { Connection } from './connection.ts';
import type { UsageQuery } from './options.ts';

/** Every page of /usage, added up. */
export async function sumUsage(connection: Connection, { signal, ...query }: UsageQuery): Promise<Usage> {
  const read = (cursor?: string): Promise<UsagePage> =>
    connection.call('getUsage', { query: { ...query, cursor }, signal });
  const tally = new Tally();
  let by: Usage['by'] = 'producer';
  let behind: Usage['behind'] = null;
  for await (const page of pagesOf(read)) {
    tally.add(page.rows);
    by = page.by;
    behind ??= page.behind;
  }
  return { by, ...tally.result(), behind };
}
