import type { Filter } from 'mongodb';
import * as v from 'valibot';
import { decodeCursor, encodeCursor } from '../cursor.ts';
import { FileId } from '../protocol/file.ts';
import type { FilesPage } from '../protocol/listings.ts';
import type { FilesQuery } from '../protocol/queries.ts';
import { epochMs } from '../values.ts';
import type { FileDoc } from './documents.ts';
import { infoOf } from './files.ts';
import type { Store } from './store.ts';

function literally(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

export function withPrefix(prefix: string | undefined): Filter<FileDoc> {
  return prefix ? { filename: { $regex: `^${literally(prefix)}` } } : {};
}

/** Files that this store has completed, those too that damage has put back into `receiving`. */
export const everStored: Filter<FileDoc> = {
  $or: [{ state: 'complete' }, { state: 'receiving', storedAt: { $exists: true } }],
};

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
