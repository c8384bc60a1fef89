import * as v from 'valibot';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { decodeCursor, encodeCursor } from '../../shared/base/paging.ts';
import { listNames, type NamesPage } from '../../shared/files/names.ts';
import { encodePath } from '../../shared/http/server/path.ts';
import { askPeers } from '../../shared/mesh/ask.ts';
import { FileId } from '../../shared/protocol/file.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import { type NamePosition, positionOfRow } from '../../shared/protocol/names.ts';
import { inScope, scopeOf } from '../../shared/protocol/scope.ts';
import { describeFile } from '../../shared/store/files.ts';
import { s3Error } from './errors.ts';
import { etagOf, lastModifiedOf, type S3Request } from './request.ts';
import type { Xml } from './xml.ts';

type Fields = Record<string, Xml>;

export const owner = { ID: 'dropmesh', DisplayName: 'dropmesh' };

/** What the three kinds of listing share. */
interface Listing extends NamesPage {
  files: FileInfo[];
  fields: Fields;
  /** A name as the client has asked to get it. */
  shown(name: string): string;
}

async function list(request: S3Request, after: NamePosition | undefined, versions = false): Promise<Listing> {
  const { node, buckets, caller, query, bucket, producer } = request;
  const [prefix, delimiter] = [query.get('prefix') ?? '', query.get('delimiter') || undefined];
  const [encoding, maxKeys] = [query.get('encoding-type') || undefined, query.get('max-keys') || String(limits.page)];
  if (encoding && encoding !== 'url') throw s3Error('InvalidArgument', 'encoding-type must be url');
  if (!/^\d{1,10}$/.test(maxKeys))
    throw s3Error('InvalidArgument', 'max-keys must be a whole number, and not negative');
  const limit = Math.min(Number(maxKeys), limits.page);
  const search = { producer, prefix, delimiter, within: scopeOf(caller), versions, after, limit };
  const { rows, next } =
    limit > 0 ? await listNames(node, await node.database.open(), search) : { rows: [], next: undefined };
  if (rows.length === 0 && !after) await buckets.checkExists(caller, producer);
  const shown = (name: string): string => (encoding ? encodePath(name) : name);
  const fields = {
    Name: bucket,
    Prefix: shown(prefix),
    Delimiter: delimiter && shown(delimiter),
    MaxKeys: Number(maxKeys),
    EncodingType: encoding,
    IsTruncated: next !== undefined,
    CommonPrefixes: rows.flatMap(({ name, file }) => (file ? [] : { Prefix: shown(name) })),
  };
  return { rows, next, files: rows.flatMap(({ file }) => file ?? []), fields, shown };
}

function entryOf({ shown }: Listing, file: FileInfo, withOwner = true): Fields {
  if (file.size === null) throw new DropmeshError('behind', `no node that answers holds ${file.filename} whole`);
  return {
    Key: shown(file.filename),
    LastModified: lastModifiedOf(file).toISOString(),
    ETag: etagOf(file),
    Size: file.size,
    Owner: withOwner ? owner : undefined,
    StorageClass: 'STANDARD',
  };
}

export async function listObjects(request: S3Request): Promise<Fields> {
  const marker = request.query.get('marker') ?? '';
  const listing = await list(request, marker ? [marker] : undefined);
  const { fields, files, next, shown } = listing;
  return {
    ...fields,
    Marker: shown(marker),
    NextMarker: next && shown(next[0]),
    Contents: files.map((file) => entryOf(listing, file)),
  };
}

export async function listObjectsV2(request: S3Request): Promise<Fields> {
  const { query } = request;
  const [token, start] = [query.get('continuation-token') || undefined, query.get('start-after') || undefined];
  const listing = await list(
    request,
    token ? decodeCursor(v.strictTuple([v.string()]), token) : start ? [start] : undefined,
  );
  const { fields, rows, files, next, shown } = listing;
  return {
    ...fields,
    KeyCount: rows.length,
    StartAfter: start && shown(start),
    ContinuationToken: token,
    NextContinuationToken: next && encodeCursor(next),
    Contents: files.map((file) => entryOf(listing, file, query.get('fetch-owner') === 'true')),
  };
}

/** The version may have been deleted since the last page, and still has its place. */
async function positionOfVersion(
  { node, caller, producer }: S3Request,
  name: string,
  id: string,
): Promise<NamePosition> {
  const store = await node.database.open();
  const found = v.is(FileId, id) && ((await describeFile(store, id)) ?? (await askPeers(node, store, id)).found[0]);
  const file = found ? found.info : undefined;
  if (file?.producer === producer && file.filename === name && inScope(caller, file))
    return positionOfRow({ name, file });
  throw s3Error('InvalidArgument', 'version-id-marker is no version of key-marker');
}

export async function listVersions(request: S3Request): Promise<Fields> {
  const [name, id] = [request.query.get('key-marker') ?? '', request.query.get('version-id-marker') ?? ''];
  const listing = await list(
    request,
    id ? await positionOfVersion(request, name, id) : name ? [name] : undefined,
    true,
  );
  const { fields, files, next, shown } = listing;
  return {
    ...fields,
    KeyMarker: shown(name),
    VersionIdMarker: id,
    NextKeyMarker: next && shown(next[0]),
    NextVersionIdMarker: next?.[2],
    Version: files.map((file, i) => ({
      ...entryOf(listing, file),
      VersionId: file.id,
      IsLatest: file.filename !== (files[i - 1]?.filename ?? name),
    })),
  };
}
