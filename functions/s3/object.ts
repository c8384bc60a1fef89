import * as v from 'valibot';
import { hasCode } from '../../shared/base/errors.ts';
import { type Content, findContent, sendBytes, sendHead, unlessBehind } from '../../shared/files/content.ts';
import type { NameFinder } from '../../shared/files/name-finder.ts';
import { notFound } from '../../shared/mesh/ask.ts';
import { FileId, Filename } from '../../shared/protocol/file.ts';
import type { FileInfo } from '../../shared/protocol/listings.ts';
import { isRunList } from '../../shared/protocol/runs.ts';
import { inScope } from '../../shared/protocol/scope.ts';
import { s3Error } from './errors.ts';
import { etagOf, lastModifiedOf, type S3Request } from './request.ts';

const overridable = [
  'cache-control',
  'content-disposition',
  'content-encoding',
  'content-language',
  'content-type',
  'expires',
];

async function findVersion({ node, producer }: S3Request, filename: string, id: string): Promise<Content> {
  if (!v.is(FileId, id)) throw s3Error('InvalidArgument', "versionId must be a file's id");
  const checkName = (_store: unknown, file: FileInfo): void => {
    if (file.producer !== producer || file.filename !== filename || isRunList(file)) throw notFound();
  };
  return findContent(node, id, checkName)
    .catch((error) => unlessBehind(node, error))
    .catch((error) => {
      throw hasCode(error, 'not_found', 'deleted') ? s3Error('NoSuchVersion', 'this name has no such version') : error;
    });
}

/** In the order of RFC 9110: a date counts only without the ETag's header of its kind. */
function isCached({ c }: S3Request, file: FileInfo): boolean {
  const matches = (name: string): boolean | undefined =>
    c.req
      .header(name)
      ?.split(',')
      .some((tag) => ['*', etagOf(file).slice(1, -1)].includes(tag.replace(/^\s*W\/|["\s]/g, '')));
  const ageAt = (name: string): number => Date.parse(c.req.header(name) ?? '') - lastModifiedOf(file).getTime();
  if (!(matches('if-match') ?? !(ageAt('if-unmodified-since') < 0)))
    throw s3Error('PreconditionFailed', 'the object does not meet If-Match or If-Unmodified-Since');
  return matches('if-none-match') ?? ageAt('if-modified-since') >= 0;
}

function overridesOf(query: URLSearchParams): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const name of overridable) {
    const value = query.get(`response-${name}`);
    if (value && /\p{Cc}/u.test(value)) throw s3Error('InvalidArgument', `response-${name} has a control character`);
    // Node writes a header as Latin-1, so this sends its UTF-8.
    if (value) headers[name] = Buffer.from(value).toString('latin1');
  }
  return headers;
}

function metadataOf({ c }: S3Request, { mtime, timestamp, sha256 }: FileInfo): Record<string, string> {
  const withChecksum = sha256 && c.req.header('x-amz-checksum-mode') === 'ENABLED' && !c.req.header('range');
  return {
    // In seconds, as rclone reads it.
    'x-amz-meta-mtime': String(Date.parse(mtime ?? timestamp) / 1000),
    ...(sha256 && { 'x-amz-meta-sha256': sha256 }),
    ...(withChecksum && {
      'x-amz-checksum-sha256': Buffer.from(sha256, 'hex').toString('base64'),
      'x-amz-checksum-type': 'FULL_OBJECT',
    }),
  };
}

async function findObject(
  request: S3Request,
  filename: string,
  names: NameFinder,
): Promise<Content | { info: FileInfo; size: number } | undefined> {
  const { c, query, producer } = request;
  const versionId = query.get('versionId');
  if (versionId !== null) return findVersion(request, filename, versionId);
  if (!v.is(Filename, filename)) return undefined;
  if (c.req.method !== 'HEAD') return names.findContent({ producer, filename });
  // rclone sends a HEAD before each GET, and the record is enough for it.
  const info = await names.find({ producer, filename });
  return info && (info.size === null ? findContent(request.node, info.id) : { info, size: info.size });
}

export async function getObject(request: S3Request, filename: string, names: NameFinder): Promise<Response> {
  const { node, buckets, c, caller, query, producer } = request;
  if (!inScope(caller, { producer, filename })) throw s3Error('AccessDenied', "this name is outside the key's scope");
  if ((query.get('partNumber') ?? '1') !== '1') throw s3Error('InvalidPartNumber', 'every object has one part');
  const overrides = overridesOf(query);
  const found = await findObject(request, filename, names);
  if (!found) {
    await buckets.checkExists(caller, producer);
    throw s3Error('NoSuchKey', 'no file has this name');
  }
  const file = found.info;
  const version = {
    etag: etagOf(file),
    'last-modified': lastModifiedOf(file).toUTCString(),
    'x-amz-version-id': file.id,
  };
  if (isCached(request, file)) return c.body(null, 304, version);
  const headers = { ...version, ...metadataOf(request, file), ...overrides };
  if ('size' in found) return sendHead(c, found.size, headers);
  return sendBytes(c, node, found, headers, (isRange) =>
    node.audit.noteDownload({ actor: node.access.actorOf(c, caller), file, isRange }),
  );
}
