import type { Filter } from 'mongodb';
import * as v from 'valibot';
import { limits } from '../../shared/limits.ts';
import { FileId, Filename, FileState, Index, Producer } from '../../shared/protocol/file.ts';
import type { FileInfo } from '../../shared/protocol/file-info.ts';
import type { FileDoc, FragmentDoc } from '../../shared/store/documents.ts';
import { infoOf } from '../../shared/store/files.ts';
import { indexIn } from '../../shared/store/keys.ts';
import { listRecords } from '../../shared/store/read-fragments.ts';
import { peerNames, type Store } from '../../shared/store/store.ts';
import { digits, epochMs, queryDate } from '../../shared/values.ts';
import { decodeCursor, encodeCursor } from './cursor.ts';

export const Limit = v.optional(digits(1, limits.page), 100);

export const FragmentsQuery = v.object({ limit: Limit, cursor: v.optional(v.string()) });

export const FilesQuery = v.object({
  ...FragmentsQuery.entries,
  producer: v.optional(Producer),
  filename: v.optional(Filename),
  prefix: v.optional(Filename),
  q: v.optional(Filename),
  since: v.optional(queryDate),
  state: v.optional(FileState, 'complete'),
});

function literally(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

export async function listFiles(
  store: Store,
  { producer, filename, prefix, q, since, state, limit, cursor }: v.InferOutput<typeof FilesQuery>,
): Promise<{ files: FileInfo[]; next: string | null }> {
  const conditions: Filter<FileDoc>[] = [{ state, producer, filename }];
  if (prefix) conditions.push({ filename: { $regex: `^${literally(prefix)}` } });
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

interface FragmentInfo {
  index: number;
  size: number;
  checksum: string;
  creationDate: Date;
  synced: boolean;
  instancesSynced: string[];
  syncedFromConsumer: string | null;
}

export async function listFragments(
  store: Store,
  info: FileInfo,
  { limit, cursor }: v.InferOutput<typeof FragmentsQuery>,
): Promise<{ fragments: FragmentInfo[]; next: string | null }> {
  const [after] = cursor ? decodeCursor(v.strictTuple([Index]), cursor) : [0];
  const found = await listRecords(store, info.id, after, limit + 1);
  const holders = info.heldBy.filter((name) => name !== store.name);
  const takers = ({ instancesSynced = [], pending }: FragmentDoc): string[] =>
    [...new Set([...instancesSynced, ...(pending ? holders : [])])].sort();
  const fragments = found.slice(0, limit).map((record) => ({
    index: indexIn(record._id),
    size: record.size,
    checksum: record.checksum,
    creationDate: record.creationDate,
    synced: !peerNames(store).some((name) => record.pending?.includes(name)),
    instancesSynced: takers(record),
    syncedFromConsumer: record.syncedFromConsumer ?? null,
  }));
  return { fragments, next: found.length > limit ? encodeCursor([fragments.at(-1)?.index]) : null };
}
