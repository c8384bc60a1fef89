import type { Filter } from 'mongodb';
import * as v from 'valibot';
import { decodeCursor, encodeCursor } from '../../shared/cursor.ts';
import { FileId, Index } from '../../shared/protocol/file.ts';
import type { FileInfo } from '../../shared/protocol/file-info.ts';
import type { FilesPage, FragmentsPage } from '../../shared/protocol/listings.ts';
import type { FilesQuery, PageQuery } from '../../shared/protocol/queries.ts';
import type { FileDoc, FragmentDoc } from '../../shared/store/documents.ts';
import { infoOf } from '../../shared/store/files.ts';
import { indexIn } from '../../shared/store/keys.ts';
import { listRecords } from '../../shared/store/read-fragments.ts';
import { literally, withPrefix } from '../../shared/store/select.ts';
import { peerNames, type Store } from '../../shared/store/store.ts';
import { epochMs } from '../../shared/values.ts';

export async function listFiles(
  store: Store,
  { producer, filename, prefix, q, since, state, limit, cursor }: FilesQuery,
): Promise<FilesPage> {
  const conditions: Filter<FileDoc>[] = [{ state, producer, filename }, withPrefix(prefix)];
  if (q) conditions.push({ filename: { $regex: literally(q), $options: 'i' } });
  if (since) conditions.push({ at: { $gte: new Date(since) } });
  if (cursor) {
    const [time, id] = decodeCursor(v.strictTuple([epochMs, FileId]), cursor);
    const at = new Date(time);
    conditions.push({ at: { $lte: at } }, { $or: [{ at: { $lt: at } }, { _id: { $lt: id } }] });
  }
  const found = await store.files.find({ $and: conditions }, { sort: { at: -1, _id: -1 }, limit: limit + 1 }).toArray();
  const last = found.length > limit ? found[limit - 1] : undefined;
  return {
    files: found.slice(0, limit).map((file) => infoOf(store, file)),
    next: last ? encodeCursor([last.at.getTime(), last._id]) : null,
  };
}

export async function listFragments(
  store: Store,
  info: FileInfo,
  { limit, cursor }: PageQuery,
): Promise<FragmentsPage> {
  const [after] = cursor ? decodeCursor(v.strictTuple([Index]), cursor) : [0];
  const found = await listRecords(store, info.id, after, limit + 1);
  const holders = info.heldBy.filter((name) => name !== store.name);
  const takers = ({ instancesSynced = [], pending }: FragmentDoc): string[] =>
    [...new Set([...instancesSynced, ...(pending ? holders : [])])].sort();
  const fragments = found.slice(0, limit).map((record) => ({
    index: indexIn(record._id),
    size: record.size,
    checksum: record.checksum,
    creationDate: record.creationDate.toISOString(),
    synced: !peerNames(store).some((name) => record.pending?.includes(name)),
    instancesSynced: takers(record),
    syncedFromConsumer: record.syncedFromConsumer ?? null,
  }));
  return { fragments, next: found.length > limit ? encodeCursor([fragments.at(-1)?.index]) : null };
}
