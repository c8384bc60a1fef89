import type { Filter } from 'mongodb';
import { groupBy } from '../base/arrays.ts';
import { limits } from '../base/limits.ts';
import { comparePositions, type NamePosition, type NameRow, type NameSearch } from '../protocol/names.ts';
import { core } from './collections.ts';
import type { FileDoc } from './documents.ts';
import { infoOf, versionTimeOf } from './file-docs.ts';
import { anyName, nameIndex, plainFiles } from './setup.ts';
import type { Store } from './store.ts';

// The index of names is read in order, and each folder is stepped over with a new query.

/** What the mesh has, although this store's copy may be damaged or yet to come. */
const stored: Filter<FileDoc> = {
  state: { $in: ['complete', 'receiving'] },
  $or: [{ storedAt: { $exists: true } }, { holders: anyName }],
  ...plainFiles,
};

const newestFirst = [
  { $set: { version: { $ifNull: ['$restored.timestamp', '$timestamp'] } } },
  { $sort: { version: -1, _id: -1 } },
];

/** The first text behind all that start with `prefix`, if there is one. */
function endOf(prefix: string): string | undefined {
  const characters = [...prefix];
  for (let last = characters.pop(); last; last = characters.pop()) {
    const next = (last.codePointAt(0) as number) + 1;
    if (next <= 0x10ffff) return characters.join('') + String.fromCodePoint(next === 0xd800 ? 0xe000 : next);
  }
}

function startingWith(prefix = ''): Filter<FileDoc> {
  return { filename: { $gte: prefix, $lt: endOf(prefix) } };
}

function rowOf(store: Store, file: FileDoc): NameRow {
  return { name: file.filename, id: file._id, file: infoOf(store, file) };
}

function positionOf(file: FileDoc): NamePosition {
  return [file.filename, versionTimeOf(file), file._id];
}

async function readProducers(store: Store, { within = {}, after, limit }: NameSearch): Promise<NameRow[]> {
  const rows: NameRow[] = [];
  const options = { hint: nameIndex, sort: { producer: 1 }, projection: { producer: 1 } } as const;
  for (let last = after?.[0] ?? ''; rows.length < limit; ) {
    const producer = { $gt: last, $in: within.producers };
    const file = await store[core].files.findOne({ ...stored, producer, ...startingWith(within.prefix) }, options);
    if (!file) break;
    last = file.producer;
    rows.push({ name: last, id: file._id, file: null });
  }
  return rows;
}

async function readNewest(store: Store, { producer, filenames }: NameSearch): Promise<NameRow[]> {
  const $match = { ...stored, producer, filename: { $in: filenames } };
  const pipeline = [{ $match }, ...newestFirst, { $group: { _id: '$filename', file: { $first: '$$ROOT' } } }];
  const options = { hint: nameIndex, batchSize: limits.page + 1 };
  const found = await store[core].files.aggregate<{ file: FileDoc }>(pipeline, options).toArray();
  return found.map(({ file }) => rowOf(store, file));
}

/** One name can have any number of versions, so MongoDB picks among them. */
function readVersions(store: Store, producer: string, position: NamePosition, $limit: number): Promise<FileDoc[]> {
  const [filename, time = Infinity, id = ''] = position;
  const older = { $or: [{ version: { $lt: time } }, { version: time, _id: { $lt: id } }] };
  const pipeline = [{ $match: { ...stored, producer, filename } }, ...newestFirst, { $match: older }, { $limit }];
  return store[core].files.aggregate<FileDoc>(pipeline, { hint: nameIndex }).toArray();
}

async function readLevel(store: Store, producer: string, search: NameSearch): Promise<NameRow[]> {
  const { prefix = '', delimiter, within = {}, versions, after = [''], limit } = search;
  const rows: NameRow[] = [];
  const folderOf = (name: string): string | undefined => {
    const at = delimiter && name.startsWith(prefix) ? name.indexOf(delimiter, prefix.length) : -1;
    return at < 0 ? undefined : name.slice(0, at) + delimiter;
  };
  const behind = (name: string): { $gt?: string; $gte?: string } | undefined => {
    const folder = folderOf(name);
    const $gte = folder && endOf(folder);
    return folder ? ($gte ? { $gte } : undefined) : { $gt: name };
  };
  const add = (files: FileDoc[]): void => {
    for (const file of files.slice(0, versions ? undefined : 1)) rows.push(rowOf(store, file));
  };
  const isWanted = (name: string): boolean => [prefix, within.prefix ?? ''].every((start) => name.startsWith(start));
  if (versions && after.length > 1 && isWanted(after[0]) && !folderOf(after[0]))
    add(await readVersions(store, producer, after, limit));

  let count: number = limits.firstNames;
  for (let rest = behind(after[0]); rest && rows.length < limit; ) {
    const bounds = [startingWith(prefix), startingWith(within.prefix), { filename: rest }];
    const options = { hint: nameIndex, sort: { filename: 1 }, limit: count, batchSize: count + 1 } as const;
    const found = await store[core].files.find({ ...stored, producer, $and: bounds }, options).toArray();
    const groups = [...groupBy(found, ({ filename }) => folderOf(filename) ?? filename)];
    // The last name of a full batch may have further versions.
    const [last = '', lastFiles = []] = groups.at(-1) ?? [];
    const isCut = found.length === count && !folderOf(last);
    for (const [name, files] of isCut ? groups.slice(0, -1) : groups) {
      if (folderOf(name)) rows.push({ name, id: files[0]._id, file: null });
      else add(files.sort((a, b) => comparePositions(positionOf(a), positionOf(b))));
    }
    if (found.length < count) break;
    if (isCut && groups.length === 1) add(await readVersions(store, producer, [last], versions ? limit : 1));
    rest = isCut && groups.length > 1 ? { $gte: last } : behind(last);
    // Batches grow while most of what they hold is listed.
    const wasted = found.length - groups.length;
    count = wasted > count / 2 && lastFiles.length > 1 ? limits.firstNames : Math.min(count * 4, limits.page);
  }
  return rows.slice(0, limit);
}

export async function readNames(store: Store, search: NameSearch): Promise<NameRow[]> {
  const { producer, filenames, within } = search;
  if (producer === undefined) return readProducers(store, search);
  if (within?.producers?.includes(producer) === false) return [];
  return filenames ? readNewest(store, search) : readLevel(store, producer, search);
}
