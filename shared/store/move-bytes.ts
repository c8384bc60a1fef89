import type { AnyBulkWriteOperation } from 'mongodb';
import { sum } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { formatSize } from '../base/values.ts';
import { mongoTarget } from '../blobs/target.ts';
import { awayError } from '../blobs/watched-place.ts';
import type { Fragment } from '../protocol/fragment.ts';
import { crcMatches } from '../protocol/fragment.ts';
import type { Located } from './bytes.ts';
import {
  blobNameOf,
  countBytes,
  locatedFields,
  placeIdOf,
  readBytes,
  removeReplaced,
  withBytes,
  writeBytes,
} from './bytes.ts';
import { core } from './collections.ts';
import { markDamaged } from './damage.ts';
import type { Database } from './database.ts';
import type { FragmentDoc } from './documents.ts';
import type { FileRecord } from './files.ts';
import { indexIn, keysBetween } from './keys.ts';
import type { OpenPlace } from './places.ts';
import { openTarget } from './places.ts';
import type { Store } from './store.ts';
import { later } from './store.ts';

// A move writes, reads back, switches the records, and only then removes. A crash before the switch leaves a blob that
// no record names, which is collected. After it, `movedFrom` tells the next step what is still to be removed.

type Movable = Located & Pick<FragmentDoc, 'movedFrom'>;

export function targetFor(
  { blobs: { settings }, hotTarget, now }: Store,
  { storedAt }: Pick<FileRecord, 'storedAt'>,
): string {
  const { cold } = settings;
  return cold && storedAt && storedAt.getTime() <= now.getTime() - cold.afterMs ? cold.target : hotTarget;
}

function isMisplaced(record: Movable, place: OpenPlace): boolean {
  const isPlain = !record.blob?.encrypted;
  return (
    record.length > limits.inlineBytes && (placeIdOf(record) !== place.id || (isPlain && place.cipher !== undefined))
  );
}

function listMovable(store: Store, id: string, first: number, last: number): Promise<Movable[]> {
  const options = { sort: { _id: 1 }, limit: limits.filePage, projection: { ...locatedFields, movedFrom: 1 } } as const;
  return store[core].fragments.find({ _id: keysBetween(id, first, last) }, options).toArray();
}

async function removeSources(store: Store, records: Movable[]): Promise<void> {
  const moved = records.flatMap(({ _id, movedFrom }) => (movedFrom ? [{ _id, ...movedFrom }] : []));
  if (moved.length === 0) return;
  await removeReplaced(store, moved);
  const filter = { _id: { $in: moved.map(({ _id }) => _id) }, 'movedFrom.key': { $in: moved.map(({ key }) => key) } };
  await store[core].fragments.updateMany(filter, { $unset: { movedFrom: 1 } }, store.lazily);
}

/** Only where the bytes go. A move, like a deletion, is the cure for a disk that MongoDB has filled or shares. */
async function checkRoom(database: Database, store: Store, { watched }: OpenPlace): Promise<void> {
  if (!watched) return database.checkRoom(store, mongoTarget);
  const { minFreeBytes } = database;
  if (((await watched.freeBytes()) ?? Infinity) >= minFreeBytes) return;
  const message = `node ${store.name} has less than ${formatSize(minFreeBytes)} free in ${watched.target}`;
  throw new DropmeshError('store_full', message);
}

/** Resolves with the records as they are to be, once the new place has given their bytes back. */
async function copy(store: Store, place: OpenPlace, records: Located[], fragments: Fragment[]): Promise<Located[]> {
  const items = records.map(({ _id: key }, i) => ({ key, fragment: fragments[i] as Fragment }));
  const refs = await writeBytes(store, place, items);
  const copies = records.map((record, i) => ({ ...record, blob: refs.get(fragments[i] as Fragment) }));
  const back = await readBytes(place, copies);
  if (!items.every(({ key, fragment }) => back.get(key)?.equals(fragment.data)))
    throw awayError(place.watched?.target ?? mongoTarget, 'does not give back what was written to it');
  return copies;
}

/** Leaves a record that has changed meanwhile. So does a move that is so late that its blob may have been collected. */
async function switchRecords(store: Store, records: Located[], copies: Located[]): Promise<void> {
  const $expr = { $lt: ['$$NOW', later(store, limits.writeMs)] };
  const operations = records.map((record, i): AnyBulkWriteOperation<FragmentDoc> => {
    const { blob } = copies[i] as Located;
    const filter = { _id: record._id, crc: record.crc, 'blob.key': record.blob?.key ?? { $exists: false }, $expr };
    const movedFrom = blobNameOf(record);
    return { updateOne: { filter, update: { $set: { blob, movedFrom }, $unset: blob ? {} : { blob: 1 } } } };
  });
  await store[core].fragments.bulkWrite(operations, { ordered: false });
}

export interface MoveStep {
  /** The fragment to go on with, if there is more. */
  next?: number;
  movedBytes: number;
  /** The step has stopped at a fragment that it could not read, and has marked that. */
  damaged?: true;
}

/** Brings one pass of a file's bytes, from fragment `first` on, to where the settings want them. */
export async function moveStep(database: Database, store: Store, file: FileRecord, first: number): Promise<MoveStep> {
  const { id, total } = file;
  const place = await openTarget(store, targetFor(store, file));
  const page = await listMovable(store, id, first, total);
  await removeSources(store, page);
  const misplaced = page.filter((record) => isMisplaced(record, place));
  const [start, end] = [misplaced[0], page[limits.filePage - 1]];
  if (!start) return { next: end && indexIn(end._id) + 1, movedBytes: 0 };

  await checkRoom(database, store, place);
  const longest = Math.max(...misplaced.map(({ length }) => length));
  const keys = misplaced.slice(0, Math.floor(limits.passBytes / longest) || 1).map(({ _id }) => _id);
  const found = await store[core].fragments.find({ _id: { $in: keys } }, { sort: { _id: 1 } }).toArray();
  const records = found.filter((record) => isMisplaced(record, place));
  const fragments = await withBytes(store, records);
  const next = indexIn(start._id);
  const damaged = fragments.filter((fragment) => !crcMatches(id, fragment)).map(({ index }) => index);
  if (damaged.length > 0) return markDamaged(store, id, damaged).then(() => ({ next, movedBytes: 0, damaged: true }));
  if (records.length === 0) return { next, movedBytes: 0 };

  const copies = await copy(store, place, records, fragments);
  await switchRecords(store, records, copies);
  const now = await listMovable(store, id, next, fragments.at(-1)?.index ?? next);
  const keyNow = new Map(now.map(({ _id, blob }) => [_id, blob?.key]));
  const switched = new Set(copies.filter(({ _id, blob }) => keyNow.get(_id) === blob?.key).map(({ _id }) => _id));
  const isSwitched = ({ _id }: Located): boolean => switched.has(_id);
  await countBytes(store, records.filter(isSwitched), -1);
  await countBytes(store, copies.filter(isSwitched), 1);
  await removeSources(store, now);
  // A key in MongoDB names the content, so another move may be about to use it.
  const unused = copies.filter((record) => record.blob && !isSwitched(record));
  await removeReplaced(store, unused.map(blobNameOf));
  // The next step starts here again, and so sees whether each record was switched.
  return { next, movedBytes: sum(records.filter(isSwitched), ({ length }) => length) };
}
