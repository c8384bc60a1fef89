import type { Collection, Document, Filter } from 'mongodb';
import { GroupCommit } from '../base/group-commit.ts';

const lookups = new WeakMap<object, GroupCommit<string, Document[]>>();

/** A query costs far more than a document, so callers that wait at the same time share one. */
export async function findById<Doc extends { _id: string }>(
  collection: Collection<Doc>,
  id: string,
): Promise<Doc | undefined> {
  const group = lookups.get(collection) ?? new GroupCommit();
  lookups.set(collection, group);
  const { result } = await group.join('', id, (ids) =>
    collection.find({ _id: { $in: ids } } as Filter<Doc>, { batchSize: ids.length + 1 }).toArray(),
  );
  return (result as Doc[]).find(({ _id }) => _id === id);
}
