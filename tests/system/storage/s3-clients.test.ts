import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as s3 from '@aws-sdk/client-s3';
import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { clientOf, secretOf, token } from '../../access/support.ts';
import { treeOf } from '../../cli/support.ts';
import { oddNames, s3Of, store } from '../../names/support.ts';
import { checkSums, makeRun } from '../../runs/support.ts';
import { sha256 } from '../../support/files.ts';
import { installBoto3, installRclone } from '../../support/install.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { reservePort } from '../../support/ports.ts';
import { startMinio } from '../../support/s3-servers.ts';
import { until } from '../../support/wait.ts';

const mtime = new Date(1e12);
// rclone writes control characters as other signs on a local disk.
const plainNames = oddNames.filter((name) => !/\p{Cc}/u.test(name));
const tree = {
  ...Object.fromEntries([...plainNames, 'd/1', 'd/2', 'd/e/3', 'd-e', 'digits'].map((name) => [name, name])),
  empty: '',
  large: randomBytes(6 * MiB).toString('hex'),
};
const hashesOf = (files) => Object.fromEntries(Object.entries(files).map(([name, text]) => [name, sha256(text)]));

let [mesh, minio, Bucket, secret, rclonePath, python] = [];
const ours = (node = mesh.nodes[2]) => s3Of(node, 'lab', secret);
const theirs = () => s3Of({ s3Url: minio.url }, minio.env.AWS_ACCESS_KEY_ID, minio.env.AWS_SECRET_ACCESS_KEY);

beforeAll(async () => {
  [minio, rclonePath, python] = await Promise.all([startMinio(), installRclone(), installBoto3()]);
  Bucket = await minio.makeBucket();
  mesh = await Mesh.start(
    [1, 2, 3].map(() => freshDatabase(inject('mongoUri'))),
    { env: { DROPMESH_TOKEN: token } },
  );
  for (const node of mesh.nodes) {
    const port = await reservePort();
    node.s3Url = `http://127.0.0.1:${port}`;
    await node.restart(['--s3-port', port]);
  }
  secret = await secretOf(mesh.nodes[0], 'lab', ['read']);
  for (const [name, text] of Object.entries(tree)) await store(mesh.nodes[0], name, text, { producer: Bucket, mtime });
});
afterAll(() => Promise.all([mesh?.close(), minio?.remove()]));

function rclone(node, ...args) {
  const env = {
    ...{ RCLONE_CONFIG: '', RCLONE_RETRIES: '1', RCLONE_LOW_LEVEL_RETRIES: '1', RCLONE_MULTI_THREAD_CUTOFF: '4M' },
    ...{ RCLONE_MULTI_THREAD_CHUNK_SIZE: '4M', RCLONE_S3_LIST_CHUNK: '7', RCLONE_S3_PROVIDER: 'Other' },
    ...{ RCLONE_S3_ENDPOINT: node.s3Url, RCLONE_S3_ACCESS_KEY_ID: 'lab', RCLONE_S3_SECRET_ACCESS_KEY: secret },
    RCLONE_NO_UNICODE_NORMALIZATION: 'true',
    RCLONE_HTTP_URL: `${node.url.replace('//', `//lab:${secret}@`)}/tree/`,
  };
  return promisify(execFile)(join(rclonePath, 'bin/rclone'), args, { env });
}

test.each([':s3:', ':http:'])(
  'rclone copies, checks and lists over %s, from a node that has no file yet',
  async (remote) => {
    const [node, out] = [mesh.nodes[2], mesh.folder()];
    expect(await node.files()).toEqual([]);
    await rclone(node, 'copy', remote + Bucket, out);
    expect([hashesOf(treeOf(out)), statSync(join(out, 'd/e/3')).mtime]).toEqual([hashesOf(tree), mtime]);
    expect((await rclone(node, 'check', '--download', remote + Bucket, out)).stderr).toContain(
      `${Object.keys(tree).length} matching files`,
    );
    expect((await rclone(node, 'ls', `${remote}${Bucket}/d`)).stdout.trim().split(/\n\s*/).sort()).toEqual([
      '3 1',
      '3 2',
      '5 e/3',
    ]);
  },
);

test("rclone and curl fetch a run's link with no token", async () => {
  const [node] = mesh.nodes;
  const { id } = await makeRun(node, 'r', { 'deep/a b': 'one', DONE: '' }, { token });
  const [{ url }, out] = [await clientOf(node).share({ run: id }), mesh.folder()];
  await rclone(node, 'copy', '--http-url', url, ':http:', out);
  checkSums(out);
  expect((await promisify(execFile)('curl', ['-fsS', '-r', '1-', `${url}deep/a%20b`])).stdout).toBe('ne');
});

const script = `
import boto3, botocore.config, hashlib, io, json, sys, urllib.request
bucket = sys.argv[1]
s3 = boto3.client('s3', config=botocore.config.Config(signature_version='s3v4'))
def names(operation, field):
    pages = s3.get_paginator(operation).paginate(Bucket=bucket, PaginationConfig={'PageSize': 4})
    return [entry['Key'] for page in pages for entry in page.get(field, [])]
listed = names('list_objects_v2', 'Contents')
assert listed == names('list_objects', 'Contents') == names('list_object_versions', 'Versions')
hashes = {}
for name in listed:
    content = io.BytesIO()
    s3.download_fileobj(bucket, name, content)
    url = s3.generate_presigned_url('get_object', {'Bucket': bucket, 'Key': name})
    assert urllib.request.urlopen(url).read() == content.getvalue()
    hashes[name] = hashlib.sha256(content.getvalue()).hexdigest()
print(json.dumps(hashes))
`;

test('boto3 lists in all three ways, downloads and presigns', async () => {
  const [node] = mesh.nodes;
  const files = { ...Object.fromEntries(oddNames.map((name) => [name, name])), large: tree.large };
  for (const [name, text] of Object.entries(files)) await store(node, name, text, { producer: 'Lab_PC' });
  const env = { ...minio.env, AWS_ENDPOINT_URL: node.s3Url, AWS_ACCESS_KEY_ID: 'lab', AWS_SECRET_ACCESS_KEY: secret };
  const { stdout } = await promisify(execFile)(join(python, 'bin/python'), ['-c', script, 'Lab_PC'], { env });
  expect(JSON.parse(stdout)).toEqual(hashesOf(files));
});

/** What the SDK makes of an answer, without what each server chooses for itself. */
async function answerOf(client, operation, input) {
  const own = ['ETag', 'LastModified', 'Owner', 'VersionId', 'Metadata', 'BucketRegion', 'ContentType'];
  const cursors = ['ContinuationToken', 'NextContinuationToken', 'NextMarker', 'NextKeyMarker', 'NextVersionIdMarker'];
  const kept = (name, value) =>
    [...own, ...cursors].includes(name) || name.startsWith('Checksum') || value === '' ? undefined : value;
  try {
    const { $metadata, Body, ...rest } = await client.send(
      new (Reflect.get(s3, `${operation}Command`))({ Bucket, ...input }),
    );
    // MinIO writes a space as +, and AWS's clients read both.
    const fields = JSON.stringify(rest, kept).replaceAll(input.EncodingType ? '+' : '\0', '%20');
    return { status: $metadata.httpStatusCode, ...JSON.parse(fields), body: await Body?.transformToString() };
  } catch (error) {
    return { status: error.$metadata.httpStatusCode, code: error.name };
  }
}

test('the same reads get the same answers from MinIO', async () => {
  const clients = [ours(), theirs()];
  for (const [Key, Body] of Object.entries(tree)) await clients[1].send(new s3.PutObjectCommand({ Bucket, Key, Body }));
  const [past, future] = [new Date(1e12), new Date(Date.now() + 3_600_000)];
  const readsWith = ({ ETag, LastModified }) => [
    ...[{}, { Bucket: 'no-such-bucket' }].flatMap((input) =>
      ['HeadBucket', 'GetBucketLocation'].map((operation) => [operation, input]),
    ),
    ...[
      ...[{}, { Delimiter: '/' }, { Prefix: 'd' }, { Prefix: 'd/', Delimiter: '/' }, { Prefix: 'd', Delimiter: 'e' }],
      ...[{ Prefix: 'none' }, { MaxKeys: 3 }, { MaxKeys: 2, Prefix: 'd', Delimiter: '/' }, { MaxKeys: -1 }],
      ...[{ EncodingType: 'url' }, { EncodingType: 'other' }, { Bucket: 'no-such-bucket' }],
    ].flatMap((input) => ['ListObjects', 'ListObjectsV2', 'ListObjectVersions'].map((operation) => [operation, input])),
    ['ListObjectsV2', { StartAfter: 'd/1' }],
    ['ListObjectsV2', { ContinuationToken: '!' }],
    ['ListObjects', { Marker: 'd/', Delimiter: '/' }],
    ...[
      ...[
        {},
        { Key: 'none' },
        { Key: 'd' },
        { Key: 'empty' },
        { Key: 'empty', Range: 'bytes=0-' },
        { Bucket: 'no-such-bucket' },
      ],
      ...['1-2', '4-', '-2', '-99', '2-99', '6-', 'x'].map((range) => ({ Range: `bytes=${range}` })),
      ...[ETag, '"other"', '*'].flatMap((tag) => [{ IfMatch: tag }, { IfNoneMatch: tag }]),
      ...[past, LastModified, future].flatMap((date) => [{ IfModifiedSince: date }, { IfUnmodifiedSince: date }]),
      { IfMatch: ETag, IfUnmodifiedSince: past },
      { IfNoneMatch: ETag, IfModifiedSince: past },
      {
        ResponseCacheControl: 'no-cache',
        ResponseContentDisposition: 'attachment; filename="a b"',
        ResponseContentLanguage: 'de',
      },
    ].flatMap((input) => ['GetObject', 'HeadObject'].map((operation) => [operation, { Key: 'digits', ...input }])),
  ];
  const answers = [];
  for (const client of clients) {
    const reads = readsWith(await client.send(new s3.HeadObjectCommand({ Bucket, Key: 'digits' })));
    const labels = readsWith({ ETag: 'its ETag', LastModified: 'its date' }).map((read) => JSON.stringify(read));
    const found = {};
    for (const [i, read] of reads.entries()) found[labels[i]] = await answerOf(client, ...read);
    answers.push(found);
  }
  expect(answers[0]).toEqual(answers[1]);
});

test('rclone fails, and does not bring less, from a node that is refilling and alone', async () => {
  const [a, b, c] = mesh.nodes;
  const { storeId } = await a.status();
  await until(
    'it has all',
    async () => (await Promise.all(mesh.nodes.map((node) => node.tick()))) && (await c.status()).behind === null,
  );
  await Promise.all([a.process.stop(), b.process.stop()]);
  const expectFailures = async () => {
    for (const remote of [':s3:', ':http:'])
      await expect(rclone(c, 'copy', remote + Bucket, mesh.folder())).rejects.toMatchObject({
        stderr: expect.stringContaining('503'),
      });
  };
  // It has the records of some files, and not their bytes.
  const missing = { $set: { state: 'receiving', holders: [storeId] }, $unset: { storedAt: 1 } };
  await c.withStore((db) => db.collection('files').updateMany({ filename: /^d/ }, missing));
  await expectFailures();
  // It has a part of the files, and no record of the rest.
  await c.withStore(async (db) => {
    await db.collection('files').deleteMany({ filename: /^d/ });
    await Promise.all(['meta', 'leases'].map((name) => db.collection(name).deleteMany()));
  });
  await expectFailures();
});
