import { chunk, groupBy, sum } from '../base/arrays.ts';
import { messageOf } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { BlobRange, NewBlob } from '../blobs/blob-store.ts';
import { cipherBytes } from '../blobs/cipher.ts';
import { awayError } from '../blobs/watched-place.ts';
import type { Fragment } from '../protocol/fragment.ts';
import { core } from './collections.ts';
import type { BlobRef, FragmentDoc } from './documents.ts';
import { blobKey, fileIdIn, fragmentKey, fragmentKeysIn, indexIn, newBlobName } from './keys.ts';
import type { OpenPlace } from './places.ts';
import { confirmPlace, markInUse, mongoPlace, openPlace, updatePlace } from './places.ts';
import type { Store } from './store.ts';

// The large bytes of fragments, wherever each record says that they are.

/** What a record says of its bytes. */
export type Located = Pick<FragmentDoc, '_id' | 'length' | 'checksum' | 'crc' | 'blob'>;
export const locatedFields = { length: 1, checksum: 1, crc: 1, blob: 1 } as const;

export function placeIdOf({ blob }: Pick<Located, 'blob'>): string {
  return blob?.place ?? mongoPlace;
}

export function blobRangeOf(record: Located): BlobRange {
  const { _id, blob, length } = record;
  if (!blob) return { key: blobKey(_id, record), offset: 0, length };
  return { key: blob.key, offset: blob.offset, length: length + (blob.encrypted ? cipherBytes : 0) };
}

export interface KeyedFragment {
  key: string;
  fragment: Fragment;
}

/** The runs of consecutive fragments of one file. */
function runsOf(items: KeyedFragment[]): KeyedFragment[][] {
  const runs: KeyedFragment[][] = [];
  for (const item of items) {
    const run = runs.at(-1);
    if (run?.at(-1)?.key === fragmentKey(fileIdIn(item.key), item.fragment.index - 1)) run.push(item);
    else runs.push([item]);
  }
  return runs;
}

/** Makes the bytes durable, and resolves with what their records are to say of them: nothing, for MongoDB. */
export async function writeBytes(
  store: Store,
  place: OpenPlace,
  items: KeyedFragment[],
): Promise<Map<Fragment, BlobRef>> {
  const refs = new Map<Fragment, BlobRef>();
  const { watched, cipher } = place;
  if (!watched) {
    await place.blobs.write(
      items.map(({ key, fragment }) => ({ key: blobKey(key, fragment), pieces: [fragment.data] })),
    );
    return refs;
  }
  const blobs = runsOf(items).map((run): NewBlob => {
    const first = (run[0] as KeyedFragment).key;
    const key = newBlobName(first, run.length, store.now, items[0]?.key);
    let offset = 0;
    const pieces = run.flatMap(({ fragment }) => {
      refs.set(fragment, { place: place.id, key, offset, encrypted: cipher && true });
      offset += fragment.data.length + (cipher ? cipherBytes : 0);
      return cipher?.encrypt(fileIdIn(first), fragment, fragment.data) ?? fragment.data;
    });
    return { key, pieces };
  });
  await place.blobs.write(blobs).catch(async (error) => {
    // A place can show its stamp and still refuse writes. Every process's /status is to tell.
    await updatePlace(store, place.id, { $set: { 'place.failure': messageOf(error) } });
    throw error;
  });
  await markInUse(store, place);
  return refs;
}

/** Keeps the sum of each place's bytes, for /status. A crash can leave it off by one request's. */
export async function countBytes(store: Store, records: Located[], sign: 1 | -1): Promise<void> {
  for (const [id, group] of groupBy(records, placeIdOf)) {
    const bytes = sign * sum(group, (record) => blobRangeOf(record).length);
    if (id !== mongoPlace) await updatePlace(store, id, { $inc: { 'place.bytes': bytes } });
  }
}

/** For each blob, one range that covers these records' bytes in it. */
function rangesFor(records: Located[]): [BlobRange, Located[]][] {
  return [...groupBy(records, (record) => blobRangeOf(record).key)].map(([key, group]) => {
    const ranges = group.map(blobRangeOf);
    const offset = Math.min(...ranges.map((range) => range.offset));
    const end = Math.max(...ranges.map((range) => range.offset + range.length));
    // No blob is longer, so a record that says so is damaged.
    return [{ key, offset, length: Math.min(end - offset, 2 * limits.bodyBytes) }, group];
  });
}

/** By record's key. Those whose bytes are missing, short or not authentic are left out. */
export async function readBytes(place: OpenPlace, records: Located[]): Promise<Map<string, Buffer>> {
  const wanted = rangesFor(records);
  const read = await place.blobs.read(wanted.map(([range]) => range));
  const found = new Map<string, Buffer>();
  wanted.forEach(([whole, group], i) => {
    for (const record of group) {
      const { _id, blob, checksum } = record;
      const { offset, length } = blobRangeOf(record);
      const bytes = read[i]?.subarray(offset - whole.offset, offset - whole.offset + length);
      if (bytes?.length !== length) continue;
      const data = blob?.encrypted
        ? place.cipher?.decrypt(fileIdIn(_id), { index: indexIn(_id), checksum }, bytes)
        : bytes;
      if (data) found.set(_id, data);
    }
  });
  return found;
}

async function findBytes(place: OpenPlace, records: Located[]): Promise<Map<string, true>> {
  const wanted = rangesFor(records);
  const there = await place.blobs.has(wanted.map(([range]) => range));
  return new Map(wanted.flatMap(([, group], i) => (there[i] ? group.map(({ _id }) => [_id, true as const]) : [])));
}

/**
 * Bytes count as missing only after two looks, each followed by the place's stamp, at a record that has stayed the
 * same: the folder may have been away for a moment, or a move may have taken the bytes elsewhere.
 */
async function lookFor<T>(
  store: Store,
  records: Located[],
  look: (place: OpenPlace, records: Located[]) => Promise<Map<string, T>>,
): Promise<Map<string, T>> {
  const found = new Map<string, T>();
  for (let again = false; records.length > 0; again = true) {
    for (const [id, group] of groupBy(records, placeIdOf)) {
      const place = await openPlace(store, id);
      if (!place) continue;
      const there = await look(place, group);
      for (const [key, value] of there) found.set(key, value);
      if (there.size === group.length) continue;
      await confirmPlace(store, place);
      // Another process may have begun to encrypt since this request looked at the store.
      if (!place.cipher && group.some(({ blob }) => blob?.encrypted))
        throw awayError(place.watched?.target ?? id, 'is encrypted, and there is no --blob-key');
    }
    const missed = new Map(records.filter(({ _id }) => !found.has(_id)).map((record) => [record._id, record]));
    if (missed.size === 0) break;
    const filter = { _id: { $in: [...missed.keys()] } };
    const current = await store[core].fragments.find(filter, { projection: locatedFields }).toArray();
    records = current.filter(({ _id, crc, blob }) => {
      const old = missed.get(_id);
      return crc === old?.crc && (!again || blob?.key !== old.blob?.key);
    });
  }
  return found;
}

/** The records with their bytes, unchecked. Bytes that are gone come as empty ones, which fail any check. */
export async function withBytes(store: Store, records: FragmentDoc[]): Promise<Fragment[]> {
  const large = records.filter((record) => !record.data);
  const found = await lookFor(store, large, readBytes);
  return records.map((record) => {
    const { _id, size, checksum, codec, crc } = record;
    const data = record.data ?? found.get(_id);
    return { index: indexIn(_id), size, checksum, codec, crc, data: Buffer.isBuffer(data) ? data : Buffer.alloc(0) };
  });
}

/** Those of the records whose bytes are there too. */
export async function backedByBytes<T extends Located>(store: Store, records: T[]): Promise<T[]> {
  const isLarge = ({ length }: Located): boolean => length > limits.inlineBytes;
  const found = await lookFor(store, records.filter(isLarge), findBytes);
  return records.filter((record) => !isLarge(record) || found.has(record._id));
}

/** Those of a place's blobs that no record names. One is `replaced` if each of its fragments has a record all the same. */
export async function findUnnamed(
  store: Store,
  placeId: string,
  keys: string[],
): Promise<{ key: string; replaced: boolean }[]> {
  const blobs = keys
    .map((key) => ({ key, fragments: fragmentKeysIn(key) }))
    .filter(({ fragments }) => fragments.length > 0);
  const records = new Map<string, Located>();
  for (const $in of chunk(
    blobs.flatMap(({ fragments }) => fragments),
    limits.batchFragments,
  )) {
    for (const record of await store[core].fragments.find({ _id: { $in } }, { projection: locatedFields }).toArray())
      records.set(record._id, record);
  }
  const here = [...records.values()].filter((record) => placeIdOf(record) === placeId);
  const named = new Set(here.map((record) => blobRangeOf(record).key));
  return blobs
    .filter(({ key }) => !named.has(key))
    .map(({ key, fragments }) => ({ key, replaced: fragments.every((fragment) => records.has(fragment)) }));
}

export type BlobName = Pick<BlobRef, 'place' | 'key'>;

export function blobNameOf(record: Located): BlobName {
  return { place: placeIdOf(record), key: blobRangeOf(record).key };
}

/** Removes those of the blobs whose fragments all have their bytes elsewhere. */
export async function removeReplaced(store: Store, blobs: BlobName[]): Promise<void> {
  for (const [id, group] of groupBy(blobs, ({ place }) => place)) {
    const unnamed = await findUnnamed(store, id, [...new Set(group.map(({ key }) => key))]);
    const keys = unnamed.filter(({ replaced }) => replaced).map(({ key }) => key);
    const place = keys.length > 0 && (await openPlace(store, id));
    if (!place) continue;
    await place.blobs.remove(keys);
    // Under an empty mount point, every removal succeeds.
    await confirmPlace(store, place);
  }
}
