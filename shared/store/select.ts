import type { Filter, Hint } from 'mongodb';
import * as v from 'valibot';
import { decodeCursor, encodeCursor } from '../base/paging.ts';
import { epochMs } from '../base/values.ts';
import { FileId } from '../protocol/file.ts';
import type { FilesPage } from '../protocol/listings.ts';
import type { FilesQuery } from '../protocol/queries.ts';
import type { FileDoc } from './documents.ts';
import { infoOf } from './file-docs.ts';
import { damagedFiles, damagedIndex } from './setup.ts';
import type { Store } from './store.ts';

function literally(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

export function withPrefix(prefix: string | undefined): Filter<FileDoc> {
  return prefix ? { filename: { $regex: `^${literally(prefix)}` } } : {};
}

/** Files that this store has completed, those too that damage has put back into `receiving`. */
export const everStored: Filter<FileDoc> = {
  $or: [{ state: 'complete' }, damagedFiles],
};

/** One page of this store's files, and of those that match `also`. A damaged copy still counts as complete. */
export async function listFiles(
  store: Store,
  { producer, filename, prefix, q, since, state, limit, cursor }: FilesQuery,
  also?: Filter<FileDoc>,
): Promise<FilesPage> {
  const conditions: Filter<FileDoc>[] = [{ producer, filename }, withPrefix(prefix)];
  if (q) conditions.push({ filename: { $regex: literally(q), $options: 'i' } });
  if (since) conditions.push({ at: { $gte: new Date(since) } });
  if (cursor) {
    const [time, id] = decodeCursor(v.strictTuple([epochMs, FileId]), cursor);
    const at = new Date(time);
    conditions.push({ at: { $lte: at } }, { $or: [{ at: { $lt: at } }, { _id: { $lt: id } }] });
  }
  const find = (kind: Filter<FileDoc>, hint?: Hint): Promise<FileDoc[]> =>
    store.files.find({ $and: [kind, ...conditions] }, { sort: { at: -1, _id: -1 }, limit: limit + 1, hint }).toArray();
  // One after the other, and the damaged ones twice: a file that is damaged or repaired meanwhile is still seen.
  const damaged = async (): Promise<FileDoc[]> => (state === 'complete' ? find(damagedFiles, damagedIndex) : []);
  const all = [also ? await find(also) : [], await damaged(), await find({ state }), await damaged()].flat();
  const found = [...new Map(all.map((file) => [file._id, file])).values()].sort(
    (a, b) => b.at.getTime() - a.at.getTime() || (a._id < b._id ? 1 : -1),
  );
  const last = found.length > limit ? found[limit - 1] : undefined;
  return {
    files: found.slice(0, limit).map((file) => infoOf(store, file)),
    next: last ? encodeCursor([last.at.getTime(), last._id]) : null,
  };
}
