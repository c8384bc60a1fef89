import { GetObjectCommand } from '@aws-sdk/client-s3';
import fc from 'fast-check';
import { beforeEach, describe, expect, test } from 'vitest';
import { put, secretOf, secure } from '../../access/support.ts';
import { getRaw, s3Of, store, useS3 } from '../../names/support.ts';
import { useNodes } from '../../support/in-process.ts';
import { byteChanges, fuzz } from './fuzz.ts';

const [a] = useNodes('a');
useS3(a);

const changed = (change, text) => change(Buffer.from(text)).toString('latin1');
// HTTP cannot carry the others, so no node would see them.
const asHeader = (text) => text.replace(/[^\t\x20-\x7e\x80-\xff]/g, '');
const asTarget = (text) => text.replace(/[^\x21-\x7e]/g, (one) => `%${Buffer.from(one, 'latin1').toString('hex')}`);

async function answerTo(path, headers?) {
  const { status, body } = await getRaw(a.s3Url, path, { headers });
  expect(status, body).toBeLessThan(500);
  if (status >= 400) expect(body).toMatch(/<Code>\w+<\/Code><Message>.+<\/Message>/s);
  return status < 400 && body;
}

test.for([
  ['/lab/a\\b', 'Backslash'],
  ['/lab/%2e%2e/b', 'dot segment'],
])('%s is refused with its cause', async ([path, cause]) => {
  expect(await getRaw(a.s3Url, path)).toMatchObject({
    status: 400,
    body: expect.stringMatching(`<Code>InvalidURI</Code><Message>.*${cause}`),
  });
});

describe('a signed request', () => {
  const signed = {};

  beforeEach(async () => {
    await secure([a]);
    await Promise.all([put(a, 'signed', 'lab'), put(a, 'signed2', 'lab')]);
    const client = s3Of(a, 'reader', await secretOf(a, 'reader', ['read']));
    const note = (next) => (call) => {
      const { path, query, headers } = call.request;
      Object.assign(signed, { target: `${path}?${new URLSearchParams(query)}`, headers });
      return next(call);
    };
    client.middlewareStack.add(note, { step: 'deserialize' });
    await (await client.send(new GetObjectCommand({ Bucket: 'lab', Key: 'signed' }))).Body.toArray();
  });

  const parts = fc.constantFrom('authorization', 'authorization', 'x-amz-date', 'x-amz-content-sha256', 'target');

  fuzz('gets what was signed for, or a refusal', fc.tuple(parts, byteChanges), async ([part, change]) => {
    // The HTTP server itself refuses some beginnings of a path.
    const target = part === 'target' ? `/l${asTarget(changed(change, signed.target.slice(2)))}` : signed.target;
    const header = part !== 'target' && { [part]: asHeader(changed(change, signed.headers[part])) };
    const body = await answerTo(target, { ...signed.headers, ...header });
    if (body) expect(body).toBe('signed');
    return body;
  });

  fuzz(
    'is never let in by a forged query',
    byteChanges,
    async (change) => {
      const date = signed.headers['x-amz-date'];
      const fields = `Algorithm=AWS4-HMAC-SHA256 Credential=reader/${date.slice(0, 8)}/r/s3/aws4_request Date=${date}`;
      const query = `${fields} Expires=60 SignedHeaders=host;range Signature=00`.replace(/^| /g, '&X-Amz-');
      const target = `/lab/signed?${asTarget(changed(change, query))}`;
      expect(await answerTo(target)).toBe(false);
      return (await getRaw(a.s3Url, target)).body.includes('SignatureDoesNotMatch');
    },
    500,
  );
});

describe('a query', () => {
  beforeEach(() => Promise.all(['a', 'b/c', 'b/d'].map((name) => store(a, name))));

  const names = 'list-type versions prefix delimiter marker start-after key-marker continuation-token max-keys';
  const more =
    'encoding-type version-id-marker versionId partNumber response-content-type response-content-disposition';
  const values = fc.oneof(
    fc.constantFrom('', '2', '0', '-1', '1e3', 'url', '/', 'b/', '%', '%00', '%0d%0a', '%ed%a0%80', '%f4%8f%bf%bf'),
    fc.json({ maxDepth: 1 }).map((json) => Buffer.from(`[${json}]`).toString('base64url')),
    fc.string({ unit: 'binary' }).map(encodeURIComponent),
    fc.constant('x'.repeat(3000)),
  );
  const pairs = fc.array(fc.tuple(fc.constantFrom(...`${names} ${more}`.split(' ')), values), { maxLength: 4 });

  fuzz('gets only stored names and bytes, or a refusal', fc.tuple(fc.boolean(), pairs), async ([isList, query]) => {
    const body = await answerTo(`/p1${isList ? '' : '/b/c'}?${query.map((pair) => pair.join('=')).join('&')}`);
    if (body && !isList) expect(body).toBe('b/c');
    for (const [, key] of body ? body.matchAll(/<Key>(.*?)</g) : []) expect(['a', 'b/c', 'b/d']).toContain(key);
    return body;
  });
});
