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
  store.places = placesIn(await store[core].meta.find().toArray());
  return store.places;
}

export function placesIn(docs: MetaDoc[]): PlaceDoc[] {
  return docs.flatMap(({ place }) => place ?? []);
}

export async function updatePlace(store: Store, id: string, update: UpdateFilter<MetaDoc>): Promise<void> {
  await store[core].meta.updateOne({ _id: `place:${id}` }, update, store.lazily);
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
  if (known?.targets.includes(target) && !known.lost) return known;
  const _id = `place:${id}`;
  await insertNew(store[core].meta, [{ _id, place: { id, targets: [target], bytes: 0 } }]);
  await store[core].meta.updateOne({ _id }, { $addToSet: { 'place.targets': target }, $unset: { 'place.lost': 1 } });
  const registered = (await refreshPlaces(store)).find((place) => place.id === id);
  if (registered && (await store[core].meta.findOne({ _id: 'store', storeId: store.storeId }))) return registered;
  // The database was wiped under this request. The new store would wait for this place for ever.
  await store[core].meta.deleteOne({ _id });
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

/** A target that the settings name. */
export async function openTarget(store: Store, target: string): Promise<OpenPlace> {
  if (target === mongoTarget) return { id: mongoPlace, blobs: mongoBlobs(store) };
  const watched = store.blobs.to(target);
  const { placeId } = (await watched.stamp(store.storeId)) ?? (await stampIfNew(store, watched));
  return opened(store, await register(store, placeId, target), watched);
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
  // A folder that was moved is found by its stamp, under its new name.
  const targets = used.length > 0 ? used : [...wanted, ...place.targets.toReversed()];
  let failure: unknown;
  for (const target of targets) {
    const watched = store.blobs.to(target);
    try {
      if ((await watched.stamp(store.storeId))?.placeId !== id) throw noStamp(store, target);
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
  const place = store.places.find(({ targets, lost }) => !lost && targets.includes(target));
  if (!place && store.places.some(({ targets }) => targets.includes(target))) return;
  if (!place) throw new DropmeshError('bad_request', `lost names ${target}, which this store has never used`);
  const answering: string[] = [];
  for (const name of place.targets)
    if ((await unlessAway(store.blobs.to(name).stamp(store.storeId, true)))?.placeId === place.id) answering.push(name);
  if (answering.includes(target)) {
    // This is the new place at that target, and the task is only starting again.
    if (store.places.some(({ targets, lost }) => lost && targets.includes(target))) return;
    throw new DropmeshError('bad_request', `lost names ${target}, which is there`);
  }
  const update = answering.length > 0 ? { $pull: { 'place.targets': target } } : { $set: { 'place.lost': true } };
  await store[core].meta.updateOne({ _id: `place:${place.id}` }, update);
}
