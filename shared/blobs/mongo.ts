import type { Collection } from 'mongodb';
import { insertNew } from '../base/mongo-insert.ts';
import type { BlobRange, BlobStore, NewBlob } from './blob-store.ts';

export interface BlobDoc {
  _id: string;
  data: Buffer;
  /** When it was last written. The first release left this out. */
  at?: Date;
}

/** Blobs as the documents of a collection whose writes wait for the journal. */
export class MongoBlobs implements BlobStore {
  readonly #collection: Collection<BlobDoc>;
  readonly #now: Date;

  constructor(collection: Collection<BlobDoc>, now: Date) {
    this.#collection = collection;
    this.#now = now;
  }

  async write(blobs: NewBlob[]): Promise<void> {
    const docs = blobs.map(({ key: _id, pieces }) => {
      const data = pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
      return { _id, data, at: this.#now };
    });
    const taken = await insertNew(this.#collection, docs);
    for (const { _id, ...doc } of docs.filter((_, position) => taken.has(position)))
      await this.#collection.replaceOne({ _id }, doc, { upsert: true });
  }

  async read(ranges: BlobRange[]): Promise<Buffer[]> {
    const found = await this.#collection.find({ _id: { $in: ranges.map(({ key }) => key) } }).toArray();
    const blobs = new Map(found.map(({ _id, data }) => [_id, data]));
    return ranges.map(({ key, offset, length }) => {
      const data = blobs.get(key);
      return Buffer.isBuffer(data) ? data.subarray(offset, offset + length) : Buffer.alloc(0);
    });
  }

  /** By the index alone: nothing cuts a document short, and to measure one MongoDB would read all of it. */
  async has(ranges: BlobRange[]): Promise<boolean[]> {
    const found = new Set(await this.#keys({ $in: ranges.map(({ key }) => key) }));
    return ranges.map(({ key }) => found.has(key));
  }

  list(after: string, limit: number): Promise<string[]> {
    return this.#keys({ $gt: after }, limit);
  }

  async #keys(_id: { $in: string[] } | { $gt: string }, limit?: number): Promise<string[]> {
    const docs = await this.#collection.find({ _id }, { sort: { _id: 1 }, limit, projection: { _id: 1 } }).toArray();
    return docs.map((doc) => doc._id);
  }

  async remove(keys: string[]): Promise<void> {
    await this.#collection.deleteMany({ _id: { $in: keys } });
  }

  /** Leaves those that were written since then. One without a date gets today's, and so goes at a later call. */
  async removeOlder(keys: string[], before: Date): Promise<void> {
    await this.#collection.updateMany({ _id: { $in: keys }, at: { $exists: false } }, { $set: { at: this.#now } });
    await this.#collection.deleteMany({ _id: { $in: keys }, at: { $lt: before } });
  }
}
