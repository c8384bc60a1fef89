import * as s3 from '@aws-sdk/client-s3';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import { describe, expect, test } from 'vitest';
import { clientOf, secretOf, secure, token } from '../access/support.ts';
import { sha256 } from '../support/files.ts';
import { useNodes } from '../support/in-process.ts';
import { scrape } from '../support/metrics.ts';
import { failureOf, getRaw, inByteOrder, longBomName, oddNames, s3Of, store, textAt, useS3 } from './support.ts';

// tests/system/storage/s3-clients.test.ts compares the answers with those of another server.

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
useS3(a, c);
const Bucket = 'p1';
const get = (client, Key, more = {}) => client.send(new s3.GetObjectCommand({ Bucket, Key, ...more }));
const read = async (...request) => (await get(...request)).Body.transformToString();
const list = (client, more = {}) => client.send(new s3.ListObjectsV2Command({ Bucket, ...more }));
const codeIn = async (response) => [response.status, /<Code>(\w+)/.exec(await response.text())?.[1]];

async function signedIn(node, scope = {}) {
  await secure(nodes);
  const secret = await secretOf(a, 'lab@site', ['read'], scope);
  return { secret, client: s3Of(node, 'lab@site', secret) };
}

test('odd names list in the order of their bytes and read back, signed in headers and in URLs', async () => {
  const { client } = await signedIn(c);
  const names = [...oddNames, longBomName, 'a//b', '/lead', 'end/'];
  for (const name of names) await store(a, name);
  const encoded = await list(client, { EncodingType: 'url' });
  expect(encoded.Contents.map(({ Key }) => decodeURIComponent(Key))).toEqual(inByteOrder(names));
  expect((await list(client)).Contents.map(({ Key }) => Key)).toEqual(inByteOrder(names));
  for (const Key of names) {
    const url = await getSignedUrl(client, new s3.GetObjectCommand({ Bucket, Key }));
    expect([await read(client, Key), await textAt(url)]).toEqual([Key, Key]);
    expect((await list(client, { Prefix: Key })).KeyCount).toBe(1);
  }
});

test('an object has an ETag that is no MD5, its mtime and its SHA-256, and its versions page by id', async () => {
  const client = s3Of(c);
  const files = [];
  for (const [name, timestamp] of [
    ['f', 3000],
    ['f', 2000],
    ['f', 1000],
    ['g', 1000],
  ])
    files.push(await store(a, name, `at ${timestamp}`, { timestamp, mtime: new Date(1e12 + 250) }));
  const head = await client.send(new s3.HeadObjectCommand({ Bucket, Key: 'f', ChecksumMode: 'ENABLED' }));
  expect(head).toMatchObject({
    VersionId: files[0].id,
    LastModified: new Date(3000),
    Metadata: { mtime: '1000000000.25', sha256: files[0].sha256 },
  });
  expect([head.ETag, Buffer.from(head.ChecksumSHA256, 'base64').toString('hex')]).toEqual([
    `"${files[0].id}-1"`,
    files[0].sha256,
  ]);
  const versions = (more) => client.send(new s3.ListObjectVersionsCommand({ Bucket, MaxKeys: 2, ...more }));
  const first = await versions({});
  await clientOf(a).delete(files[1].id);
  const second = await versions({ KeyMarker: first.NextKeyMarker, VersionIdMarker: first.NextVersionIdMarker });
  expect([...first.Versions, ...second.Versions].map(({ VersionId, IsLatest }) => [VersionId, IsLatest])).toEqual(
    files.map(({ id }, i) => [id, i % 3 === 0]),
  );
  expect(await read(client, 'f', { VersionId: files[2].id })).toBe('at 1000');
  for (const VersionId of [files[1].id, files[3].id, '0'.repeat(32)])
    expect(await failureOf(get(client, 'f', { VersionId }))).toEqual([404, 'NoSuchVersion']);
  expect(Object.keys(await scrape(c))).toContain(
    'dropmesh_s3_requests_total{operation="GetObject",outcome="NoSuchVersion"}',
  );
});

test('a producer that cannot be a bucket has an alias, and none can take that of another', async () => {
  const client = s3Of(c);
  const buckets = async () => (await client.send(new s3.ListBucketsCommand({}))).Buckets.map(({ Name }) => Name);
  for (const producer of ['Lab_PC', 'Müller/lab 2', '..']) await store(a, 'f', producer, { producer });
  const [own, alias, dots] = await buckets();
  expect([own, alias, dots]).toEqual([
    'Lab_PC',
    expect.stringMatching(/^m-ller-lab-2--\w{12}$/),
    expect.stringMatching(/^producer--/),
  ]);
  await store(a, 'f', 'impostor', { producer: alias });
  const contents = await Promise.all((await buckets()).map((Bucket) => read(client, 'f', { Bucket })));
  expect([await read(client, 'f', { Bucket: alias }), contents.sort()]).toEqual([
    'Müller/lab 2',
    ['..', 'Lab_PC', 'Müller/lab 2', 'impostor'],
  ]);
});

test('a page that is asked for as one can run nothing', async () => {
  await store(a, 'x.html', '<script></script>');
  const { headers } = await fetch(`${a.s3Url}/p1/x.html?response-content-type=text/html`);
  expect([headers.get('content-type'), headers.get('content-security-policy')]).toEqual([
    'text/html',
    expect.stringContaining('sandbox'),
  ]);
  expect(await codeIn(await fetch(`${a.s3Url}/p1/x.html?response-expires=a%0D%0Ab:c`))).toEqual([
    400,
    'InvalidArgument',
  ]);
});

test('writes and other subjects get a clear error, and change nothing', async () => {
  const { client } = await signedIn(a);
  await store(a, 'f');
  const object = { Bucket, Key: 'f' };
  for (const command of [
    new s3.PutObjectCommand({ ...object, Body: 'x' }),
    new s3.DeleteObjectCommand(object),
    new s3.CreateMultipartUploadCommand(object),
  ])
    await expect(client.send(command)).rejects.toMatchObject({
      name: 'MethodNotAllowed',
      message: expect.stringContaining('dropmesh put'),
    });
  expect([await failureOf(client.send(new s3.GetObjectAclCommand(object))), await read(client, 'f')]).toEqual([
    [501, 'NotImplemented'],
    'f',
  ]);
});

test('a new node without its peers says 503, and never that nothing is there', async () => {
  await store(a, 'f');
  a.down = b.down = true;
  const client = s3Of(c);
  for (const call of [() => list(client), () => get(client, 'f'), () => client.send(new s3.ListBucketsCommand({}))])
    expect(await failureOf(call())).toEqual([503, 'ServiceUnavailable']);
});

test('nor does it say that a version, a key or a link is none', async () => {
  const { client, secret } = await signedIn(c);
  const { id } = await store(a, 'f');
  const links = await Promise.all([token, secret].map((one) => clientOf(a, one).share({ file: id })));
  await c.empty();
  await secure([c]);
  a.down = b.down = true;
  expect(await failureOf(get(client, 'f'))).toEqual([503, 'ServiceUnavailable']);
  for (const { url } of links) expect((await fetch(url.replace(a.url, c.url))).status).toBe(503);
  await c.configure();
  expect(await failureOf(get(s3Of(c), 'f', { VersionId: id }))).toEqual([503, 'ServiceUnavailable']);
});

test("an alias does not show a key with a prefix another's producer", async () => {
  const { client } = await signedIn(c, { prefix: 'mine/' });
  await store(a, 'theirs', 'x', { producer: 'there' });
  for (const producer of ['there', 'none'])
    expect(await failureOf(get(client, 'x', { Bucket: `${producer}--${sha256(producer).slice(0, 12)}` }))).toEqual([
      404,
      'NoSuchBucket',
    ]);
});

test('without tokens it answers no page of another site', async () => {
  for (const headers of [{ host: 'rebound.example' }, { origin: 'http://other.example' }])
    expect((await getRaw(a.s3Url, '/', { headers })).status).toBe(403);
});

describe.each(['there', 'none'])('whether a file is %s', (Key) => {
  test('each bad signature has its refusal', async () => {
    const { secret, client } = await signedIn(c);
    await store(a, 'there');
    const sender = await secretOf(a, 'sender', ['send']);
    const refusals = [
      [s3Of(c, 'lab@site', `${secret}0`), 'SignatureDoesNotMatch'],
      [s3Of(c, 'nobody', secret), 'InvalidAccessKeyId'],
      [s3Of(c, '(full)', token), 'InvalidAccessKeyId'],
      [s3Of(c, 'sender', sender), 'AccessDenied'],
      [s3Of(c, 'lab@site', secret, { systemClockOffset: -16 * 60_000 }), 'RequestTimeTooSkewed'],
    ];
    for (const [other, code] of refusals) expect(await failureOf(get(other, Key))).toEqual([403, code]);
    const presign = (options) => getSignedUrl(client, new s3.GetObjectCommand({ Bucket, Key }), options);
    const url = await presign({ expiresIn: 60 });
    const urls = [
      [await presign({ expiresIn: 60, signingDate: new Date(Date.now() - 61_000) }), 403, 'AccessDenied'],
      [await presign({ signingDate: new Date(Date.now() + 3_600_000) }), 403, 'AccessDenied'],
      [url.replace('Expires=60', 'Expires=600'), 403, 'SignatureDoesNotMatch'],
      [url.replace(`/${Key}`, '/other'), 403, 'SignatureDoesNotMatch'],
      [`${url}&versionId=${'0'.repeat(32)}`, 403, 'SignatureDoesNotMatch'],
      [url.replace('Expires=60', 'Expires=604801'), 400, 'AuthorizationQueryParametersError'],
      [url.replace(/X-Amz-Date=\w+/, ''), 400, 'AuthorizationQueryParametersError'],
      [`${c.s3Url}/p1/${Key}?AWSAccessKeyId=lab&Signature=x`, 400, 'InvalidRequest'],
      [`${c.s3Url}/p1/${Key}`, 403, 'AccessDenied'],
    ];
    for (const [other, ...expected] of urls) expect(await codeIn(await fetch(other)), other).toEqual(expected);
    await clientOf(b).revokeKey('lab@site');
    expect(await codeIn(await fetch(url))).toEqual([403, 'InvalidAccessKeyId']);
    expect((await clientOf(a).audit({ key: 'sender' })).rows).toMatchObject([{ action: 'denied' }]);
  });

  test("a key's scope holds, also against `..` and a version's id", async () => {
    const { client } = await signedIn(c, { producers: ['p1'], prefix: 'mine/' });
    const [theirs, mine] = [
      await store(a, 'there'),
      await store(a, 'mine/f'),
      await store(a, 'f', 'f', { producer: 'there' }),
    ];
    expect(await failureOf(get(client, Key))).toEqual([403, 'AccessDenied']);
    expect(await failureOf(list(client, { Bucket: Key }))).toEqual([403, 'AccessDenied']);
    const { pathname, search } = new URL(
      await getSignedUrl(client, new s3.GetObjectCommand({ Bucket, Key: 'mine/f' })),
    );
    expect((await getRaw(c.s3Url, `${pathname}/../../${Key}${search}`)).status).toBe(403);
    expect(await failureOf(get(client, `mine/../${Key}`))).toEqual([404, 'NoSuchKey']);
    expect(await failureOf(get(client, 'mine/f', { VersionId: theirs.id }))).toEqual([404, 'NoSuchVersion']);
    expect(await list(client, { Delimiter: '/' })).toMatchObject({
      KeyCount: 1,
      CommonPrefixes: [{ Prefix: 'mine/' }],
    });
    expect((await list(client, { Prefix: Key })).KeyCount).toBe(0);
    expect((await client.send(new s3.ListBucketsCommand({}))).Buckets).toMatchObject([{ Name: 'p1' }]);
    await read(client, 'mine/f');
    expect((await clientOf(a).audit({ action: 'get' })).rows).toMatchObject([{ key: 'lab@site', id: mine.id }]);
  });
});
