import { Hono } from 'hono';
import { NameFinder } from '../../shared/files/name-finder.ts';
import { type App, classify, type RequestContext } from '../../shared/http/server/app.ts';
import { decodePath, targetOf } from '../../shared/http/server/path.ts';
import { scopeOf } from '../../shared/protocol/scope.ts';
import { Buckets, bucketOf } from './buckets.ts';
import { errorDocumentOf, inS3Terms, s3Error } from './errors.ts';
import { listObjects, listObjectsV2, listVersions, owner } from './list.ts';
import { getObject } from './object.ts';
import type { S3Context } from './request.ts';
import { admitS3 } from './signature.ts';
import { documentOf, type Xml, xmlHeaders } from './xml.ts';

/** With one of these, a request is about something else than the bytes or the names. */
const otherSubjects = new Set(
  `abac accelerate acl analytics attributes cors encryption intelligent-tiering inventory legal-hold lifecycle logging
  metadataConfiguration metadataTable metrics notification object-lock ownershipControls policy policyStatus
  publicAccessBlock replication requestPayment retention session tagging torrent uploadId uploads website`.split(/\s+/),
);

type Operation =
  | `List${'Buckets' | 'Objects' | 'ObjectsV2' | 'ObjectVersions'}`
  | `${'Get' | 'Head'}Object`
  | `GetBucket${'Location' | 'Versioning'}`
  | 'HeadBucket'
  | 'Write'
  | 'Other';

function operationOf(method: string, path: string, query: URLSearchParams): Operation {
  if (method !== 'GET' && method !== 'HEAD') return 'Write';
  if ([...query.keys()].some((name) => otherSubjects.has(name))) return 'Other';
  if (path === '/') return 'ListBuckets';
  if (/^\/[^/]*\/./s.test(path)) return method === 'GET' ? 'GetObject' : 'HeadObject';
  if (method === 'HEAD') return 'HeadBucket';
  if (query.has('location')) return 'GetBucketLocation';
  if (query.has('versioning')) return 'GetBucketVersioning';
  if (query.has('versions')) return 'ListObjectVersions';
  return query.get('list-type') === '2' ? 'ListObjectsV2' : 'ListObjects';
}

/** The read side of S3, with the bucket in the path. It takes a port of its own, since any path may be a bucket. */
export function createS3(node: S3Context): App {
  const buckets = new Buckets(node);
  const names = new NameFinder(node);

  async function answer(
    c: RequestContext,
    operation: Operation,
    path: string,
    query: URLSearchParams,
  ): Promise<Response> {
    const xml = (root: string, content: Xml): Response => c.body(documentOf(root, content), 200, xmlHeaders);
    const caller = await admitS3(node.access, c, query);
    if (operation === 'Write')
      throw s3Error(
        'MethodNotAllowed',
        'dropmesh is read-only over S3: files come in through a watcher or `dropmesh put`',
      );
    if (operation === 'Other') throw s3Error('NotImplemented', 'dropmesh only lists and serves files over S3');
    if (operation === 'ListBuckets') {
      const all = (await buckets.producers(scopeOf(caller))).map(bucketOf).sort();
      const wanted = all.filter((name) => name.startsWith(query.get('prefix') ?? ''));
      // A producer has no date, and clients need one.
      const Bucket = wanted.map((Name) => ({ Name, CreationDate: new Date(0).toISOString() }));
      return xml('ListAllMyBucketsResult', { Owner: owner, Buckets: { Bucket } });
    }
    const [, first = '', ...rest] = path.split('/');
    const bucket = decodePath(first);
    const request = { node, buckets, c, caller, query, bucket, producer: await buckets.producerOf(caller, bucket) };
    if (operation === 'GetObject' || operation === 'HeadObject')
      return getObject(request, decodePath(rest.join('/')), names);
    if (operation === 'ListObjects') return xml('ListBucketResult', await listObjects(request));
    if (operation === 'ListObjectsV2') return xml('ListBucketResult', await listObjectsV2(request));
    if (operation === 'ListObjectVersions') return xml('ListVersionsResult', await listVersions(request));
    await buckets.checkExists(caller, request.producer);
    if (operation === 'GetBucketVersioning') return xml('VersioningConfiguration', { Status: 'Enabled' });
    // No location stands for us-east-1.
    if (operation === 'GetBucketLocation') return xml('LocationConstraint', '');
    return c.body(null, 200, { 'x-amz-bucket-region': 'us-east-1' });
  }

  // One route, under the name that metrics and the audit show.
  const app: App = new Hono({ getPath: () => '/s3' });
  return app.use(node.metrics.timeRequest).all('/s3', async (c) => {
    const [path, search] = targetOf(c);
    const query = new URLSearchParams(search);
    const operation = operationOf(c.req.method, path, query);
    let outcome = 'ok';
    try {
      return await answer(c, operation, path, query);
    } catch (cause) {
      const error = classify(cause, node.log);
      const { code, status } = inS3Terms(error);
      outcome = code;
      if (status === 403) node.access.noteRefusal(c, error.message);
      return c.body(errorDocumentOf(error, path), status, xmlHeaders);
    } finally {
      node.metrics.s3Requests.inc({ operation, outcome });
    }
  });
}
