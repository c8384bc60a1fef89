import { brotliCompressSync, crc32 } from 'node:zlib';
import request from 'supertest';
import { describe, expect, test } from 'vitest';
import { limits } from '../../shared/base/limits.ts';
import { batchType, encodeBatch } from '../../shared/protocol/batch.ts';
import { pack } from '../../shared/protocol/fragment.ts';
import { formatVersion } from '../../shared/store/documents.ts';
import { sha256 } from '../support/files.ts';
import { refusal, useNodes } from '../support/in-process.ts';
import { reservePort } from '../support/ports.ts';
import { envelope, md5, Sample } from '../support/sample.ts';

const [a] = useNodes('a');
const file = new Sample({ sizes: [30, 30], bare: true });

async function expectNothingStored() {
  expect([await a.storedPieces(), await a.db.collection('files').countDocuments()]).toEqual([0, 0]);
}

async function expectRefusal(response, status, code, cause) {
  expect([response.status, await response.json()]).toEqual([
    status,
    { error: { code, message: expect.stringContaining(cause) } },
  ]);
  await expectNothingStored();
}

const badJson = [
  ['a wrong checksum', file.json(1, { checksum: md5('other') }), 'bad_checksum', 'MD5'],
  ['an odd number of hex digits', file.json(1, { text: 'ABC' }), 'bad_hex', 'payload.text'],
  ['a letter that is no hex digit', file.json(1, { text: 'ABCX' }), 'bad_hex', 'payload.text'],
  ['a character whose low byte is a hex digit', file.json(1, { text: 'AŁ' }), 'bad_hex', 'payload.text'],
  ['cut-off JSON', file.json(1).slice(0, -5), 'bad_json', 'JSON'],
  ['an empty body', '', 'bad_json', 'JSON'],
  ['Latin-1', Buffer.from(file.json(1, { filename: 'café' }), 'latin1'), 'bad_json', 'UTF-8'],
  ['a flood of brackets', '['.repeat(100_000), 'bad_json', 'too many values'],
  ['index 0', file.json(1, { index: 0 }), 'bad_index', 'outside 1..2'],
  ['an index past the total', file.json(1, { index: '3' }), 'bad_index', 'outside 1..2'],
  ['a fractional index', file.json(1, { index: 1.5 }), 'bad_request', 'index'],
  ['total 0', file.json(1, { total: 0 }), 'bad_request', 'total'],
  ['a total over the limit', file.json(1, { total: limits.fileFragments + 1 }), 'bad_request', 'total'],
  ['no filename', file.json(1, { filename: undefined }), 'bad_request', 'filename is missing'],
  ['an object as the filename', file.json(1, { filename: { $ne: '' } }), 'bad_request', 'filename'],
  ['a filename over the limit', file.json(1, { filename: 'é'.repeat(2049) }), 'bad_request', '4096 bytes'],
  ['half a surrogate pair', file.json(1, { filename: 'a\ud800' }), 'bad_request', 'Unicode'],
  ['a time without an offset', file.json(1, { timestamp: '2021-08-27T10:10:51' }), 'bad_request', 'offset'],
];

describe.each(badJson)('%s', (_name, body, code, cause) => {
  test('is refused as a JSON fragment and inside a hex envelope, and stores nothing', async () => {
    for (const path of ['/ingest', '/sync-receive?from=b'])
      await expectRefusal(await a.post(path, body), 400, code, cause);
    const { body: dump, checksum } = envelope(body);
    const response = await a.post(`/api/consumer/fragment/${checksum}`, dump);
    expect([response.status, await response.text()]).toEqual([400, 'KO']);
    expect(response.headers.get('dropmesh-error')).toContain(`${code}: `);
    await expectNothingStored();
  });
});

test.each(['', 'sync/b/'])('the outer layer of a hex envelope is checked at /api/consumer/fragment/%s', async (via) => {
  const { body } = envelope(file.json(1));
  for (const [dump, checksum, code] of [
    [body, md5('other'), 'bad_checksum'],
    [`${body}ZZ`, md5(`${body}ZZ`), 'bad_hex'],
  ]) {
    const response = await a.post(`/api/consumer/fragment/${via}${checksum}`, dump);
    expect([response.status, response.headers.get('dropmesh-error').split(':')[0]]).toEqual([400, code]);
  }
  await expectNothingStored();
});

describe('a batch', () => {
  const good = new Sample();
  const other = new Sample({ sizes: [30, 30] });
  const withFragments = (...fragments) => ({ ...other.part(), fragments });
  const declaring = (size, data, codec) => {
    const fields = { index: 1, size, checksum: sha256(''), codec, data };
    return withFragments({ ...fields, crc: crc32(data, crc32(`${other.id}:1:${size}:${fields.checksum}:${codec}:`)) });
  };
  const [first] = other.part(1).fragments;

  test.each([
    ['a wrong CRC', withFragments({ ...first, crc: (first.crc ^ 1) >>> 0 }), 400, 'bad_checksum', 'CRC'],
    ['a wrong SHA-256', withFragments(pack(other.id, 1, first.data, sha256('x'))), 400, 'bad_checksum', 'SHA-256'],
    ['an index past the total', withFragments(pack(other.id, 3, first.data)), 400, 'bad_index', 'outside 1..2'],
    ['an index twice', other.part(1, 1), 400, 'bad_index', 'must rise'],
    ['a manifest of other bytes', { ...other.whole(), manifest: good.manifest }, 400, 'bad_checksum', 'manifest'],
    ['a manifest on a bare file', { ...file.part(1), manifest: good.manifest }, 400, 'bad_batch', 'bare'],
    ['too large a fragment', declaring(9 * 2 ** 20, first.data, 'br'), 413, 'too_large', '8 MiB'],
    ['bytes that inflate too far', declaring(9, brotliCompressSync(Buffer.alloc(1e5)), 'br'), 400, 'bad_batch', 'size'],
    ['an unknown codec', declaring(30, first.data, 'zip'), 400, 'bad_batch', 'codec'],
    ['an empty filename', { ...other.whole(), head: { ...other.head, filename: '' } }, 400, 'bad_batch', 'filename'],
  ])('with %s is refused, unless it has a good file too', async (_name, part, status, code, cause) => {
    await expectRefusal(await a.postBatch([part]), status, code, cause);
    expect(await a.ingest([part, good.whole(), part])).toMatchObject([
      { error: { code, message: expect.stringContaining(cause) } },
      { id: good.id, receipt: { sha256: good.sha256 } },
      { error: { code } },
    ]);
    expect([await a.storedPieces(), await a.files({ state: 'receiving' })]).toEqual([1, []]);
  });

  test("from a peer is refused whole, so that the peer's backlog keeps all of it", async () => {
    const parts = [good.whole(), withFragments({ ...first, crc: (first.crc ^ 1) >>> 0 })];
    await expectRefusal(await a.postBatch(parts, '/sync-receive?from=b'), 400, 'bad_checksum', 'CRC');
  });

  const body = Buffer.concat(encodeBatch([good.whole()]));
  test.each([
    ['is truncated', body.subarray(0, -1), 'truncated'],
    ['has bytes left over', Buffer.concat([body, Buffer.alloc(1)]), 'after its last fragment'],
    ['has a later version', Buffer.concat([Buffer.from('DMB\x02'), body.subarray(4)]), 'version 1'],
  ])('that %s is refused', async (_name, bytes, cause) => {
    await expectRefusal(await a.post('/ingest', bytes, { 'content-type': batchType }), 400, 'bad_batch', cause);
  });
});

test("a total that contradicts the file's gets 409, and its fragment is not stored", async () => {
  await a.post('/ingest', file.json(1));
  const response = await a.post('/ingest', file.json(2, { total: 3 }));
  expect([response.status, (await response.json()).error.message]).toEqual([409, expect.stringContaining('total')]);
  expect(await a.storedPieces()).toBe(1);
  expect(await a.info(file.id)).toMatchObject({ total: 2, state: 'receiving' });
});

test('a fragment over --max-fragment gets 413, and one of exactly that size is taken', async () => {
  await a.configure({ maxFragmentBytes: 29 });
  await expectRefusal(await a.post('/ingest', file.json(1)), 413, 'too_large', '29 B');
  await expectRefusal(await a.postBatch([file.part(1)]), 413, 'too_large', '29 B');
  await a.configure({ maxFragmentBytes: 30 });
  await a.store(file);
});

test('a body over the limit gets 413, whether or not it declares its length', async () => {
  const declared = await request(a.server)
    .post('/ingest')
    .set('content-length', String(limits.bodyBytes + 1))
    .set('connection', 'close');
  expect([declared.status, declared.body.error.code]).toEqual([413, 'too_large']);
  const body = ReadableStream.from(Array(33).fill(Buffer.alloc(2 ** 20)));
  await expectRefusal(await a.request('/ingest', { method: 'POST', body, duplex: 'half' }), 413, 'too_large', '32 MiB');
});

test('a full process answers 503 to producers, and keeps room for peers', async () => {
  const large = new Sample({ sizes: [2 * limits.unmeteredBodyBytes] });
  a.context.budget.take(limits.inFlightBytes - limits.peerReserveBytes, false);
  const response = await a.postBatch([large.whole()]);
  expect(response.headers.get('retry-after')).toBe('1');
  await expectRefusal(response, 503, 'busy', 'in flight');
  expect((await a.postBatch([large.whole()], '/sync-receive?from=b')).status).toBe(200);
});

test('an error never repeats the body', async () => {
  const word = 'confidential';
  for (const body of [word, `"${word}"`, file.json(1, { total: word }), file.json(1, { payload: word })]) {
    const response = await a.post('/ingest', body);
    expect([response.status, await response.text()]).toEqual([400, expect.not.stringContaining(word)]);
  }
});

test('bad queries, bad calls and unknown routes get the usual error body', async () => {
  await expectRefusal(await a.post('/ingest?copies=0', file.json(1)), 400, 'bad_request', 'copies');
  await expectRefusal(await a.post('/sync-receive', file.json(1)), 400, 'bad_request', 'from is missing');
  await expectRefusal(await a.post('/rpc/mesh/describe', Buffer.from([0xc1])), 400, 'bad_request', 'MessagePack');
  await expectRefusal(await a.post('/rpc/mesh/describe', Buffer.from([0x80])), 400, 'bad_request', 'id is missing');
  await expectRefusal(await a.post('/rpc/mesh/pull', Buffer.from('dd7fffffff', 'hex')), 413, 'too_large', 'values');
  await expectRefusal(await a.post('/rpc/mesh/nothing', ''), 404, 'unknown_method', 'mesh.nothing');
  await expectRefusal(await a.post('/nothing', ''), 404, 'not_found', 'route');
});

test('without MongoDB, writes and /health get 503', async () => {
  await a.configure({ uri: `mongodb://127.0.0.1:${await reservePort()}/none` });
  const answers = await Promise.all([a.post('/ingest', file.json(1)), a.request('/health')].map(refusal));
  expect(answers).toEqual(Array(2).fill([503, 'store_unavailable']));
});

test('a store of a newer format is neither read nor written', async () => {
  await a.status();
  await a.db.collection('meta').updateOne({ _id: 'store' }, { $set: { format: formatVersion + 1 } });
  await expectRefusal(await a.post('/ingest', file.json(1)), 503, 'store_format', 'upgrade dropmesh');
  for (const path of ['/health', '/files']) expect(await refusal(a.request(path))).toEqual([503, 'store_format']);
});
