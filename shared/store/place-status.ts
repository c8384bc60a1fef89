import { hasCode, messageOf } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { pause } from '../base/time.ts';
import { mongoTarget } from '../blobs/target.ts';
import { awayError } from '../blobs/watched-place.ts';
import type { PlaceStatus } from '../protocol/status.ts';
import type { PlaceDoc } from './documents.ts';
import type { OpenPlace } from './places.ts';
import { isNamed, mongoBlobs, openPlace, openTarget, updatePlace, wantedTargets } from './places.ts';
import type { Store } from './store.ts';

type Seen = Pick<PlaceStatus, 'freeBytes' | 'bucket' | 'otherStores'>;

async function lookAt(store: Store, opening: Promise<OpenPlace | undefined>): Promise<Seen & { id: string }> {
  const { storeId, name: node } = store;
  const { id = '', watched } = (await opening) ?? {};
  if (!watched) return { id, freeBytes: null, bucket: null, otherStores: [] };
  // The stamp is written again, to learn whether writes still fail.
  if (store.places.some((place) => place.id === id && place.failure)) {
    await watched.writeStamp({ storeId, node, placeId: id });
    await updatePlace(store, id, { $unset: { 'place.failure': 1 } });
  }
  const [freeBytes, otherStores] = await Promise.all([watched.freeBytes(), watched.otherStamps(storeId)]);
  return { id, freeBytes, otherStores, bucket: await watched.call(async ({ bucket }) => bucket) };
}

async function statusOf(
  store: Store,
  target: string,
  role: PlaceStatus['role'],
  opening: Promise<OpenPlace | undefined>,
  known?: PlaceDoc,
): Promise<{ id: string | undefined; status: PlaceStatus }> {
  const away = (error: string): Seen & { id?: string; error: string } => ({
    freeBytes: null,
    bucket: null,
    otherStores: [],
    error,
  });
  const done = new AbortController();
  const late = awayError(target, `has not answered within ${limits.probeMs / 1000} s`);
  const { id, ...seen } = await Promise.race([
    lookAt(store, opening).then(
      (seen) => ({ ...seen, error: null }),
      (error) => (hasCode(error, 'blobs_unavailable', 'store_full') ? away(messageOf(error)) : Promise.reject(error)),
    ),
    pause(limits.probeMs, done.signal).then(() => away(late.message)),
  ]).finally(() => done.abort());
  const place =
    known ?? store.places.find((place) => (id ? place.id === id : !place.lost && place.targets.includes(target)));
  const bytes = place && (await isNamed(store, place)) ? Math.max(place.bytes, 1) : 0;
  const status = { target, role, bytes, encrypted: Boolean(place?.keyId), unknownBlobs: place?.unknownBlobs ?? 0 };
  return { id: place?.id, status: { ...status, ...seen } };
}

/** The folders and buckets that the settings name, and the earlier ones that records still do. */
export async function readPlaces(store: Store): Promise<PlaceStatus[]> {
  const wanted = wantedTargets(store);
  const current = await Promise.all(
    wanted.flatMap((target, i) =>
      target === mongoTarget ? [] : [statusOf(store, target, i === 0 ? 'hot' : 'cold', openTarget(store, target))],
    ),
  );
  const earlier: ReturnType<typeof statusOf>[] = [];
  // By id and not by name: a disk that is mounted late hides the place that was made below its mount point.
  for (const place of store.places.filter(({ id, lost }) => !lost && !current.some((one) => one.id === id))) {
    if (await isNamed(store, place))
      earlier.push(statusOf(store, place.targets.at(-1) ?? '', 'earlier', openPlace(store, place.id), place));
  }
  return [...current, ...(await Promise.all(earlier))].map(({ status }) => status);
}

/** Whether MongoDB still has blobs that the settings want elsewhere. */
export async function hasBlobsLeftInMongo(store: Store): Promise<boolean> {
  return !wantedTargets(store).includes(mongoTarget) && (await mongoBlobs(store).list('', 1)).length > 0;
}

/** Whether a place that was given up is still named by records, whose bytes are then yet to be fetched. */
export async function hasLostBytes(store: Store): Promise<boolean> {
  return (await Promise.all(store.places.filter(({ lost }) => lost).map((place) => isNamed(store, place)))).includes(
    true,
  );
}
