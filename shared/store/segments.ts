import type { Collection } from 'mongodb';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { ownCollection, type Store } from './store.ts';

// They are in the store, since the next one may reach another process of the node. A loss only fails that request.

interface SegmentDoc {
  /** The body's key, a slash, and `start`. */
  _id: string;
  start: number;
  end: number;
  bytes: Buffer;
  at: Date;
}

function segmentsOf(store: Store): Collection<SegmentDoc> {
  return ownCollection(store, 'segments');
}

function of(key: string): { _id: { $gt: string; $lt: string } } {
  return { _id: { $gt: `${key}/`, $lt: `${key}0` } };
}

export async function saveSegment(store: Store, key: string, start: number, bytes: Buffer): Promise<void> {
  // Only here, since few nodes ever get a segment.
  if (start === 0)
    await segmentsOf(store).createIndex(
      { at: 1 },
      { expireAfterSeconds: limits.segmentsKeptMs / 1000, ...store.lazily },
    );
  const _id = `${key}/${String(start).padStart(10, '0')}`;
  const doc = { start, end: start + bytes.length, bytes, at: store.now };
  await segmentsOf(store).replaceOne({ _id }, doc, { upsert: true, ...store.lazily });
}

/** The whole body. An earlier try may have left segments of another size, which overlap these. */
export async function joinSegments(store: Store, key: string, length: number): Promise<AsyncIterable<Buffer>> {
  const found = await segmentsOf(store)
    .find(of(key), { sort: { _id: 1 }, projection: { bytes: 0 } })
    .toArray();
  if (found.reduce((reached, { start, end }) => (start <= reached ? Math.max(reached, end) : reached), 0) !== length)
    throw new DropmeshError('busy', 'this node lacks some segments of the body; send it again');
  return (async function* () {
    let reached = 0;
    for await (const { start, end, bytes } of segmentsOf(store).find(of(key), { sort: { _id: 1 } })) {
      if (start > reached) return;
      yield bytes.subarray(reached - start);
      reached = Math.max(reached, end);
    }
  })();
}

export async function dropSegments(store: Store, key: string): Promise<void> {
  await segmentsOf(store).deleteMany(of(key), store.lazily);
}
