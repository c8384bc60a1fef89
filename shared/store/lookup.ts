import { GroupCommit } from '../base/group-commit.ts';
import { limits } from '../base/limits.ts';
import { unpackIfIntact } from '../protocol/fragment.ts';
import { core } from './collections.ts';
import type { Database } from './database.ts';
import type { FragmentDoc } from './documents.ts';
import { type FileRecord, readFiles } from './files.ts';
import { fragmentKey } from './keys.ts';
import type { Store } from './store.ts';

/** What a reader of one file starts from. */
export interface Lookup {
  store: Store;
  file: FileRecord | undefined;
  /** The record of its fragment, if it has only one. */
  only: FragmentDoc | undefined;
}

const groups = new WeakMap<Database, GroupCommit<string, Lookup[]>>();

async function lookUpAll(database: Database, ids: string[]): Promise<Lookup[]> {
  const store = await database.open();
  const files = await readFiles(store, ids);
  // After the files: before a file is complete, its fragment may yet be replaced.
  const $in = [...files.values()]
    .filter(({ total, layout }) => total === 1 && layout)
    .map(({ id }) => fragmentKey(id, 1));
  const options = { batchSize: $in.length + 1 };
  const found = $in.length > 0 ? await store[core].fragments.find({ _id: { $in } }, options).toArray() : [];
  const records = new Map(found.map((record) => [record._id, record]));
  return ids.map((id) => ({ store, file: files.get(id), only: records.get(fragmentKey(id, 1)) }));
}

/** Those of the files that are small, and intact in this store, with their checked bytes. */
export async function readSmallFiles(
  database: Database,
  ids: string[],
): Promise<({ file: FileRecord; bytes: Buffer } | undefined)[]> {
  return (await lookUpAll(database, ids)).map(({ file, only }) => {
    if (!file || !only || !Buffer.isBuffer(only.data) || only.size > limits.inlineBytes) return undefined;
    const bytes = unpackIfIntact(file.id, { ...only, data: only.data, index: 1 });
    return bytes && { file, bytes };
  });
}

/** Opens the store for a read. A query costs far more than a small file, so readers that wait at the same time share theirs. */
export async function lookUp(database: Database, id: string): Promise<Lookup> {
  const group = groups.get(database) ?? new GroupCommit();
  groups.set(database, group);
  const { result, position } = await group.join('', id, (ids) => lookUpAll(database, ids));
  return result[position] as Lookup;
}
