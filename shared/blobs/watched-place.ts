import * as v from 'valibot';
import { allFinished, chunk } from '../base/arrays.ts';
import { DropmeshError, hasCode } from '../base/errors.ts';
import { KiB, limits } from '../base/limits.ts';
import type { BlobStore, Place } from './blob-store.ts';
import { openFolder } from './folder.ts';
import { bucketAddressOf } from './target.ts';

export const stampKey = 'stamp.json';

/** Shows that a store's subfolder is really there. `placeId` is how records name the place, wherever it is mounted. */
const Stamp = v.object({ storeId: v.string(), node: v.string(), placeId: v.string() });
export type Stamp = v.InferOutput<typeof Stamp>;

export function awayError(target: string, why: string, cause?: unknown): DropmeshError {
  return new DropmeshError('blobs_unavailable', `the blob store ${target} ${why}`, cause);
}

export function isAway(error: unknown): boolean {
  return hasCode(error, 'blobs_unavailable');
}

/** For background work that has to wait while a place is away. /status tells of the outage. */
export function unlessAway<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error) => (isAway(error) ? undefined : Promise.reject(error)));
}

function failureOf(target: string, error: unknown): DropmeshError {
  if (hasCode(error, 'ENOSPC', 'EDQUOT') || (error instanceof Error && /Quota|StorageFull/.test(error.name)))
    return new DropmeshError('store_full', `the blob store ${target} is full`, error);
  // S3 says most in the error's name, and a refused connection in its code.
  const { name = 'Error', message = '', code = '' } = error as NodeJS.ErrnoException;
  return awayError(
    target,
    `cannot be used: ${/^(Aggregate)?Error$/.test(name) ? '' : `${name}: `}${message || code}`,
    error,
  );
}

/** A folder or a bucket whose every call ends in time, and whose every failure is an outage and nothing else. */
export class WatchedPlace {
  readonly target: string;
  #opening: Promise<Place> | undefined;
  #failure: { error: DropmeshError; until: number } | undefined;
  readonly #recent = new Map<string, { until: number; value: Promise<unknown> }>();

  constructor(target: string) {
    this.target = target;
  }

  async #open(): Promise<Place> {
    const address = bucketAddressOf(this.target);
    // Only a node that uses a bucket loads its client.
    return address ? (await import('./s3.ts')).openBucket(address) : openFolder(this.target);
  }

  async call<T>(work: (place: Place) => Promise<T>, timeoutMs: number = limits.blobMs): Promise<T> {
    const started = performance.now();
    if (this.#failure && started < this.#failure.until) throw this.#failure.error;
    this.#opening ??= this.#open();
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(new Error(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
    });
    try {
      return await Promise.race([this.#opening.then(work), late]);
    } catch (cause) {
      const [error, now] = [failureOf(this.target, cause), performance.now()];
      // As with a peer: a refusal is tried again at once, and a place that hangs is left alone for as long as it hung.
      if (isAway(error) && now - started > limits.briefMs) this.#failure = { error, until: now + (now - started) };
      this.#recent.clear();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Callers share one look, and its answer for a while, unless it failed or found nothing. */
  #lately<T>(name: string, look: (place: Place) => Promise<T>): Promise<T> {
    const known = this.#recent.get(name);
    if (known && performance.now() < known.until) return known.value as Promise<T>;
    const value = this.call(async (place) => {
      const found = await look(place);
      entry.until = found === undefined ? 0 : performance.now() + place.trustMs;
      return found;
    }, limits.stampMs).catch((error) => {
      entry.until = 0;
      throw error;
    });
    const entry = { until: Infinity, value };
    this.#recent.set(name, entry);
    return value;
  }

  async #readStamp(place: Place, storeId: string): Promise<Stamp | undefined> {
    const [bytes] = await place.blobsOf(storeId).read([{ key: stampKey, offset: 0, length: KiB }]);
    const stamp = v.safeParse(v.pipe(v.string(), v.parseJson(), Stamp), String(bytes));
    return stamp.success && stamp.output.storeId === storeId ? stamp.output : undefined;
  }

  stamp(storeId: string, fresh = false): Promise<Stamp | undefined> {
    if (fresh) this.#recent.clear();
    return this.#lately(`stamp ${storeId}`, (place) => this.#readStamp(place, storeId));
  }

  /** Of the other stores that have a subfolder here. One that we may not read is still another store's. */
  otherStamps(storeId: string): Promise<{ storeId: string; node: string | null }[]> {
    return this.#lately(`others ${storeId}`, async (place) => {
      const others = (await place.subfolders()).filter(
        (name) => name !== storeId && v.is(v.pipe(v.string(), v.uuid()), name),
      );
      return allFinished(
        others.slice(0, limits.listedStores).map(async (storeId) => {
          const stamp = await this.#readStamp(place, storeId).catch(() => undefined);
          return { storeId, node: stamp?.node ?? null };
        }),
      );
    });
  }

  freeBytes(): Promise<number | null> {
    return this.#lately('free', (place) => place.freeBytes());
  }

  writeStamp(stamp: Stamp): Promise<void> {
    return this.blobsOf(stamp.storeId).write([{ key: stampKey, pieces: [Buffer.from(`${JSON.stringify(stamp)}\n`)] }]);
  }

  blobsOf(storeId: string): BlobStore {
    const inTurns = async <Item, Result>(
      items: Item[],
      work: (blobs: BlobStore, some: Item[]) => Promise<Result>,
    ): Promise<Result[]> => {
      const results: Result[] = [];
      for (const some of chunk(items, limits.blobsAtOnce))
        results.push(await this.call((place) => work(place.blobsOf(storeId), some)));
      return results;
    };
    return {
      write: async (all) => void (await inTurns(all, (blobs, some) => blobs.write(some))),
      read: async (all) => (await inTurns(all, (blobs, some) => blobs.read(some))).flat(),
      has: async (all) => (await inTurns(all, (blobs, some) => blobs.has(some))).flat(),
      list: (after, limit) => this.call((place) => place.blobsOf(storeId).list(after, limit)),
      remove: async (all) => void (await inTurns(all, (blobs, some) => blobs.remove(some))),
    };
  }

  async close(): Promise<void> {
    (await this.#opening?.catch(() => undefined))?.close();
  }
}
