import { BSON, type Collection, type Document, type GridFSBucket, type ObjectId } from 'mongodb';
import * as v from 'valibot';
import { check } from '../../shared/base/values.ts';
import { ByteCount, FileKey } from '../../shared/protocol/file.ts';

export interface Bucket {
  files: Collection;
  contents: GridFSBucket;
}

/** A GridFS file, and what it becomes. The driver's types know only ObjectIds, but it takes any id. */
export interface Original {
  _id: ObjectId;
  key: FileKey;
  size: number;
  mtime: number;
  /** Another version of its name was uploaded a moment before, so its timestamp may have had to give way. */
  crowded: boolean;
}

const GridFile = v.object({ length: ByteCount, uploadDate: v.date() });

const crowdMs = 1000;

export function nameOf({ _id, filename }: Document): string {
  if (typeof filename === 'string' && filename !== '') return filename;
  return _id.constructor === Object ? BSON.EJSON.stringify(_id) : String(_id);
}

export async function describe({ files }: Bucket, _id: ObjectId, producer: string): Promise<Original | null> {
  const file = await files.findOne({ _id: { $eq: _id } });
  if (!file) return null;
  const { length: size, uploadDate } = check(GridFile, file);
  const mtime = uploadDate.getTime();
  const filename = nameOf(file);
  // GridFS lets two versions share a millisecond, and the mesh does not. Each takes the next free one.
  const near = { filename, uploadDate: { $gt: new Date(mtime - crowdMs), $lte: uploadDate } };
  const versions = await files.find(near, { sort: { uploadDate: 1, _id: 1 }, projection: { uploadDate: 1 } }).toArray();
  const own = BSON.EJSON.stringify(_id);
  const before = versions.slice(
    0,
    Math.max(
      versions.findIndex((other) => BSON.EJSON.stringify(other._id) === own),
      0,
    ),
  );
  const free = before.reduce((next, other) => Math.max(next, other.uploadDate.getTime()) + 1, 0);
  const key = check(FileKey, { producer, filename, timestamp: before.length > 0 ? Math.max(free, mtime) : mtime });
  return { _id, key, size, mtime, crowded: versions.length > 1 };
}
