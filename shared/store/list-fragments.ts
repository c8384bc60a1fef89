import * as v from 'valibot';
import { decodeCursor, pageOf } from '../base/paging.ts';
import { Index } from '../protocol/file.ts';
import type { FileInfo, FragmentsPage } from '../protocol/listings.ts';
import type { PageQuery } from '../protocol/queries.ts';
import type { FragmentDoc } from './documents.ts';
import { indexIn } from './keys.ts';
import { listRecords } from './read-fragments.ts';
import { peerNames, type Store } from './store.ts';

export async function listFragments(
  store: Store,
  info: FileInfo,
  { limit, cursor }: PageQuery,
): Promise<FragmentsPage> {
  const [after] = cursor ? decodeCursor(v.strictTuple([Index]), cursor) : [0];
  const found = await listRecords(store, info.id, after, limit + 1);
  const { items, next } = pageOf(found, limit, ({ _id }) => [indexIn(_id)]);
  const holders = info.heldBy.filter((name) => name !== store.name);
  const takers = ({ instancesSynced = [], pending }: FragmentDoc): string[] =>
    [...new Set([...instancesSynced, ...(pending ? holders : [])])].sort();
  const fragments = items.map((record) => ({
    index: indexIn(record._id),
    size: record.size,
    checksum: record.checksum,
    creationDate: record.creationDate.toISOString(),
    synced: !peerNames(store).some((name) => record.pending?.includes(name)),
    instancesSynced: takers(record),
    syncedFromConsumer: record.syncedFromConsumer ?? null,
  }));
  return { fragments, next };
}
