import type { UpdateFilter } from 'mongodb';
import { allFinished } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { insertNew } from '../base/mongo-insert.ts';
import type { BlobStore } from '../blobs/blob-store.ts';
import type { Cipher } from '../blobs/cipher.ts';
import { MongoBlobs } from '../blobs/mongo.ts';
import { mongoTarget } from '../blobs/target.ts';
import type { Stamp } from '../blobs/watched-place.ts';
import { awayError, isAway, stampKey, unlessAway, type WatchedPlace } from '../blobs/watched-place.ts';
import { sha256 } from '../protocol/file.ts';
import { core } from './collections.ts';
import type { MetaDoc, PlaceDoc } from './documents.ts';
import { formatVersion } from './documents.ts';
import { storeChanged } from './file-docs.ts';
import { placeIndex } from './setup.ts';
import type { Store } from './store.ts';

// Which folders and buckets hold this store's bytes, and whether each is there now. Records name a place by an id that
// is also in its stamp, so a folder may be mounted elsewhere, and a place that no flag names any more is still read.

export const mongoPlace = 'mongo';

/** A place that has just shown its stamp. */
export interface OpenPlace {
  id: string;
  blobs: BlobStore;
  /** These are not set for MongoDB. */
  watched?: WatchedPlace;
  cipher?: Cipher;
}

export function mongoBlobs(store: Store): MongoBlobs {
  return new MongoBlobs(store[core].blobs, store.now);
}

/** `store.places` is as old as the request, and another may have added one since. */
async function refreshPlaces(store: Store): Promise<PlaceDoc[]> {
  store.places = placesIn(await store[core].meta.find().toArray(), store.storeId);
  return store.places;
}

export function placesIn(docs: MetaDoc[], storeId: string): PlaceDoc[] {
  return docs.flatMap(({ place }) => (place && (place.storeId ?? storeId) === storeId ? place : []));
}

export async function updatePlace(store: Store, id: string, update: UpdateFilter<MetaDoc>): Promise<void> {
  await store[core].meta.updateOne({ _id: `place:${id}` }, update, store.lazily);
}

/** Whether any record has its bytes there. */
export function isNamed(store: Store, { id }: PlaceDoc): Promise<boolean> {
  const options = { hint: placeIndex, projection: { _id: 1 } };
  return store[core].fragments.findOne({ 'blob.place': id }, options).then(Boolean);
}

function noStamp(store: Store, target: string): DropmeshError {
  return awayError(target, `is away: ${store.storeId}/${stampKey} is not there`);
}

/** Only a target that this store has never used is stamped. In any other, no stamp means that it is not mounted. */
async function stampIfNew(store: Store, watched: WatchedPlace): Promise<Stamp> {
  const [{ storeId, name: node }, { target }] = [store, watched];
  const known = await refreshPlaces(store);
  // Read after the list, since a place enters the list after it is stamped.
  const found = await watched.stamp(storeId, true);
  if (found) return found;
  if (known.some(({ targets, lost }) => !lost && targets.includes(target))) throw noStamp(store, target);
  const owner = (await watched.otherStamps(storeId)).find((other) => other.node !== null && other.node !== node);
  if (owner)
    throw awayError(
      target,
      `belongs to node ${owner.node}, and copies in one place are not independent: give node ${node} its own`,
    );
  // Not random, so that processes which start together write the same stamp.
  let placeId = sha256(`${storeId} ${target}`).slice(0, 12);
  while (known.some(({ id }) => id === placeId)) placeId = sha256(placeId).slice(0, 12);
  await watched.call((place) => place.create(storeId));
  await watched.writeStamp({ storeId, node, placeId });
  return { storeId, node, placeId };
}

async function register(store: Store, id: string, target: string): Promise<PlaceDoc> {
  const known = store.places.find((place) => place.id === id);
  if (known?.targets.at(-1) === target && !known.lost) return known;
  const _id = `place:${id}`;
  await insertNew(store[core].meta, [{ _id, place: { id, storeId: store.storeId, targets: [target], bytes: 0 } }]);
  const last = { $literal: [target] };
  const targets = { $concatArrays: [{ $setDifference: ['$place.targets', last] }, last] };
  await store[core].meta.updateOne({ _id }, [{ $set: { 'place.targets': targets } }, { $unset: 'place.lost' }]);
  const registered = (await refreshPlaces(store)).find((place) => place.id === id);
  if (registered && (await store[core].meta.findOne({ _id: 'store', storeId: store.storeId }))) return registered;
  // The database was wiped under this request.
  throw storeChanged();
}

function checkKey({ blobs: { cipher } }: Store, { keyId }: PlaceDoc, target: string): void {
  if (keyId && keyId !== cipher?.keyId)
    throw awayError(
      target,
      cipher ? 'was encrypted with another --blob-key' : 'is encrypted, and there is no --blob-key',
    );
}

function opened(store: Store, place: PlaceDoc, watched: WatchedPlace): OpenPlace {
  checkKey(store, place, watched.target);
  return { id: place.id, blobs: watched.blobsOf(store.storeId), watched, cipher: store.blobs.cipher };
}

/** A process has one key, so a store with bytes under two could never be read whole, nor moved. */
async function checkOnlyKey(store: Store, place: PlaceDoc, target: string): Promise<void> {
  const { cipher } = store.blobs;
  if (!cipher || place.keyId) return;
  for (const other of store.places.filter(({ keyId, lost }) => keyId && keyId !== cipher.keyId && !lost)) {
    if (await isNamed(store, other))
      throw awayError(target, `takes no bytes while ${other.targets.at(-1)} has some under another --blob-key`);
  }
}

/** A copy has its original's stamp. What went to the one would be looked for in the other. */
async function checkNotHot(store: Store, id: string, target: string): Promise<void> {
  const { hotTarget, places } = store;
  if (target === hotTarget || hotTarget === mongoTarget) return;
  const hot = places.filter(({ targets }) => targets.includes(hotTarget));
  if (hot.length > 0 && hot.every((place) => place.id !== id)) return;
  if ((await unlessAway(store.blobs.to(hotTarget).stamp(store.storeId)))?.placeId === id)
    throw awayError(target, `is ${hotTarget} under another name, or a copy of it: the cold tier needs its own place`);
}

/** A target that the settings name. */
export async function openTarget(store: Store, target: string): Promise<OpenPlace> {
  if (target === mongoTarget) return { id: mongoPlace, blobs: mongoBlobs(store) };
  const watched = store.blobs.to(target);
  const { placeId } = (await watched.stamp(store.storeId)) ?? (await stampIfNew(store, watched));
  await checkNotHot(store, placeId, target);
  const place = await register(store, placeId, target);
  await checkOnlyKey(store, place, target);
  return opened(store, place, watched);
}

export function wantedTargets({ hotTarget, blobs: { settings } }: Store): string[] {
  return settings.cold ? [hotTarget, settings.cold.target] : [hotTarget];
}

/**
 * The place that a record names. Undefined, so that its bytes count as missing, if the operator has given it up, or if it
 * never was this store's: a request that was under way when the database was wiped can leave such records.
 */
export async function openPlace(store: Store, id: string): Promise<OpenPlace | undefined> {
  if (id === mongoPlace) return openTarget(store, mongoTarget);
  const isIt = (place: PlaceDoc): boolean => place.id === id;
  const place = store.places.find(isIt) ?? (await refreshPlaces(store)).find(isIt);
  if (place?.lost) return undefined;
  const wanted = wantedTargets(store).filter((target) => target !== mongoTarget);
  if (!place)
    return (await allFinished(wanted.map((target) => openTarget(store, target)))).find((one) => one.id === id);
  const used = wanted.filter((target) => place.targets.includes(target));
  // A folder that was moved is found by its stamp, under its new name. Under a name before its last, there may be a
  // stale copy, in which the newer blobs would seem lost.
  const targets = used.length > 0 ? used : [...wanted, ...place.targets.slice(-1)];
  let failure: unknown;
  for (const target of targets) {
    const watched = store.blobs.to(target);
    try {
      const stamp = await watched.stamp(store.storeId);
      if (!stamp) throw noStamp(store, target);
      if (stamp.placeId !== id) throw awayError(target, "is away: another of this store's places is there instead");
      return opened(store, await register(store, id, target), watched);
    } catch (error) {
      if (!isAway(error)) throw error;
      failure = error;
    }
  }
  throw failure;
}

/** Before a blob is taken to be missing or removed: throws unless its place is there at this moment. */
export async function confirmPlace(store: Store, { id, watched }: OpenPlace): Promise<void> {
  if (watched && (await watched.stamp(store.storeId, true))?.placeId !== id) throw noStamp(store, watched.target);
}

/** Between the first write to a place and its record: the first release cannot read this store any more. */
export async function markInUse(store: Store, { id, watched, cipher }: OpenPlace): Promise<void> {
  if (!watched) return;
  const { meta } = store[core];
  if (store.format < formatVersion) await meta.updateOne({ _id: 'store' }, { $max: { format: formatVersion } });
  store.format = formatVersion;
  if (!cipher || store.places.some((place) => place.id === id && place.keyId)) return;
  const unkeyed = { _id: `place:${id}`, 'place.keyId': { $exists: false } };
  await meta.updateOne(unkeyed, { $set: { 'place.keyId': cipher.keyId } });
  for (const place of await refreshPlaces(store)) if (place.id === id) checkKey(store, place, watched.target);
}

/** Takes the operator's word that a place will not come back. One that answers under another name only loses this one. */
export async function giveUpPlace(store: Store, target: string): Promise<void> {
  const placeAt = async (name: string): Promise<string | undefined> =>
    (await unlessAway(store.blobs.to(name).stamp(store.storeId, true)))?.placeId;
  const named = store.places.filter(({ targets }) => targets.includes(target));
  if (named.length === 0)
    throw new DropmeshError('bad_request', `lost names ${target}, which this store has never used`);
  const there = await placeAt(target);
  const gone = named.filter(({ id }) => id !== there);
  if (gone.length === 0) throw new DropmeshError('bad_request', `lost names ${target}, which is there`);
  // One is given up already if the task is only starting again.
  for (const { id, targets } of gone.filter(({ lost }) => !lost)) {
    const others = targets.filter((name) => name !== target);
    const found = await allFinished(others.map(placeAt));
    const answering = others.findLast((_, i) => found[i] === id);
    const $set = answering
      ? { 'place.targets': [...others.filter((name) => name !== answering), answering] }
      : { 'place.lost': true };
    await store[core].meta.updateOne({ _id: `place:${id}` }, { $set });
  }
}
