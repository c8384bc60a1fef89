import type { Filter } from 'mongodb';
import { groupBy } from '../base/arrays.ts';
import { foldersAbove } from '../protocol/runs.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import type { FileRecord } from './files.ts';
import { type FileSelection, filterOf } from './select.ts';
import { filenameIndex } from './setup.ts';
import type { Store } from './store.ts';

/** A name that a producer has given to a file and to a folder. */
export interface Clash {
  name: string;
  /** A folder is as new as the newest file in it. If only one kind is selected, the other counts as older. */
  older: 'file' | 'folder';
}

function inFolder(name: string): Filter<FileDoc> {
  return { filename: { $gte: `${name}/`, $lt: `${name}0` } };
}

async function newestTime(store: Store, filter: Filter<FileDoc>): Promise<number> {
  const $group = { _id: null, time: { $max: { $ifNull: ['$restored.timestamp', '$timestamp'] } } };
  const [found] = await store[core].files
    .aggregate<{ time: number }>([{ $match: filter }, { $group }], { hint: filenameIndex })
    .toArray();
  return found?.time ?? -1;
}

/** For each file, the clashes of its name and of its folders, the outermost first. Mostly one query shows that there are none. */
export async function findClashes(store: Store, files: FileRecord[], selection: FileSelection): Promise<Clash[][]> {
  const clashes = new Map<string, Clash>();
  for (const [producer, own] of groupBy(files, (file) => file.producer)) {
    const [names, folders] = [
      own.map(({ filename }) => filename),
      [...new Set(own.flatMap(({ filename }) => foldersAbove(filename)))],
    ];
    const has = async (filter: Filter<FileDoc>): Promise<boolean> =>
      (await store[core].files.findOne({ producer, ...filter }, { hint: filenameIndex, projection: { _id: 1 } })) !==
      null;
    if (!(await has({ $or: [{ filename: { $in: folders } }, ...names.map(inFolder)] }))) continue;
    const suspects = new Map<string, Filter<FileDoc>>([
      ...names.map((name) => [name, inFolder(name)] as const),
      ...folders.map((name) => [name, { filename: name }] as const),
    ]);
    for (const [name, other] of suspects) {
      if (!(await has(other))) continue;
      const timeOf = (filter: Filter<FileDoc>): Promise<number> =>
        newestTime(store, { $and: [filterOf(selection), { producer }, filter] });
      const older = (await timeOf({ filename: name })) > (await timeOf(inFolder(name))) ? 'folder' : 'file';
      clashes.set(`${producer}\0${name}`, { name, older });
    }
  }
  return files.map(({ producer, filename }) =>
    [...foldersAbove(filename), filename].flatMap((name) => clashes.get(`${producer}\0${name}`) ?? []),
  );
}
