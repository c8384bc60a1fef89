import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { limits } from '../../../shared/base/limits.ts';
import { blobKey, keysOfFiles } from '../../../shared/store/keys.ts';
import { Bucket, Folder } from '../places.ts';

// A node's store, behind the product's back. Its `places` are a `folder`, an `s3` bucket and maybe a `cold` one.

export const blobKinds = ['mongo', 'folder', 's3'];

export async function makePlaces(root, s3, coldKind?) {
  const make = (kind, name) => {
    if (kind === 's3') return Bucket.on(s3);
    mkdirSync(join(root, name), { recursive: true });
    return new Folder(join(root, name));
  };
  const cold = coldKind && { cold: await make(coldKind, 'cold') };
  return { folder: await make('folder', 'hot'), s3: await make('s3'), ...cold };
}

export const ofFiles = (ids) => ({ _id: keysOfFiles(ids) });

/** Where the records say that the bytes of large fragments are. Those in MongoDB have no `place`. */
export function largeFragments(node, filter = {}) {
  return node.withStore(async (db) => {
    const large = { length: { $gt: limits.inlineBytes }, ...filter };
    const records = await db.collection('fragments').find(large).toArray();
    const meta = await db.collection('meta').find().toArray();
    const storeId = meta.find(({ _id }) => _id === 'store')?.storeId;
    return records.map(({ _id, blob, length, ...record }) => {
      if (!blob) return { _id, key: blobKey(_id, record) };
      const targets = meta.find(({ place }) => place?.id === blob.place)?.place.targets;
      const place = Object.values(node.places).find(({ target }) => targets?.includes(target));
      return { _id, place, key: `${storeId}/${blob.key}`, offset: blob.offset, length };
    });
  });
}

/** The keys of all blobs of the node's present store, wherever they are. */
export async function allBlobs(node) {
  const { storeId } = await node.withStore((db) => db.collection('meta').findOne({ _id: 'store' }));
  const inMongo = node.withStore((db) => db.collection('blobs').distinct('_id'));
  return (await Promise.all([inMongo, ...Object.values(node.places).map((place) => place.blobs(storeId))])).flat();
}

/** The records and the blobs that these files still have. */
export async function remainsOf(node, ids) {
  const records = await node.withStore((db) => db.collection('fragments').distinct('_id', ofFiles(ids)));
  return [...records, ...(await allBlobs(node)).filter((key) => ids.some((id) => key.includes(id)))];
}

export async function withoutBytes(node, fragments) {
  const there = new Set(await allBlobs(node));
  return fragments.filter(({ key }) => !there.has(key)).map(({ _id }) => _id);
}
