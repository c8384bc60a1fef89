import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { brotliCompressSync, constants, crc32 } from 'node:zlib';
import { afterAll, afterEach, beforeAll, expect, inject, onTestFinished, test } from 'vitest';
import { KiB, limits, MiB } from '../../../shared/base/limits.ts';
import { append } from '../../../shared/http/server/body.ts';
import { encodeBatch } from '../../../shared/protocol/batch.ts';
import { freshDatabase, Mesh, type NodeProcess } from '../../support/mesh.ts';
import { hex, md5, openUpload, randomFile, refusalOf, send } from '../../support/requests.ts';
import { until } from '../../support/wait.ts';

let mesh: Mesh;
let node: NodeProcess;
beforeAll(async () => {
  mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], { env: { NODE_OPTIONS: '--max-old-space-size=256' } });
  [node] = mesh.nodes;
});
afterEach(async () => {
  expect(node.process.alive, node.process.output).toBe(true);
  expect((await send(node, randomFile('after'))).receipt).toBeDefined();
});
afterAll(() => mesh.close());

const refusal = async (path, body) => refusalOf(await node.post(path, body));
const tooLarge = { status: 413, code: 'too_large' };

function batchWithHeader(header, declaredLength = Buffer.byteLength(header)) {
  const preamble = Buffer.from('DMB\x01........');
  preamble.writeUInt32BE(declaredLength, 4);
  preamble.writeUInt32BE(crc32(header), 8);
  return Buffer.concat([preamble, Buffer.from(header)]);
}

test('a body declared over the limit is refused before any of it is sent', async () => {
  const { status, body } = await openUpload(`${node.url}/ingest`, { 'content-length': 2 ** 40 }).reply;
  expect([status, JSON.parse(body).error.message]).toEqual([413, 'the body may be at most 32 MiB']);
});

test('a chunked body is refused as it passes the limit, without waiting for its end', async () => {
  const upload = openUpload(`${node.url}/ingest`);
  upload.write(Buffer.alloc(limits.bodyBytes + 1));
  const { status, body } = await upload.reply;
  expect([status, JSON.parse(body).error.code]).toEqual([413, 'too_large']);
});

test('a body in one-byte chunks is read whole, and is not held as an object for each', async () => {
  const { batch, id, bytes } = randomFile('crumbs', 1, 20 * KiB);
  // It takes millions of chunks, and too long, to fill the heap: so the pieces are counted here.
  const pieces = [];
  for (const byte of batch) append(pieces, Buffer.of(byte));
  expect(pieces.length).toBeLessThan(batch.length / KiB);

  const framed = Buffer.alloc(batch.length * 6, '1\r\n.\r\n');
  for (let i = 0; i < batch.length; i++) framed[i * 6 + 3] = batch[i];
  const socket = connect(node.port, '127.0.0.1');
  socket.write('POST /ingest HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n');
  socket.write(framed);
  socket.write('0\r\n\r\n');
  expect(await text(socket)).toMatch(/^HTTP\/1.1 200/);
  expect((await node.content(id)).equals(bytes)).toBe(true);
});

test('a batch that declares huge sizes is refused', async () => {
  const { head, fragments } = randomFile('huge').part;
  const declaring = (count, sizes) => {
    const descriptors = Array.from({ length: count }, (_, i) => {
      return { ...fragments[0], data: undefined, length: 1, index: i + 1, ...sizes };
    });
    return batchWithHeader(JSON.stringify({ files: [{ ...head, total: count, fragments: descriptors }] }));
  };
  expect(await refusal('/ingest', batchWithHeader('{}', 2 ** 32 - 1))).toEqual(tooLarge);
  expect(await refusal('/ingest', declaring(1, { size: 2 ** 50 }))).toEqual(tooLarge);
  expect(await refusal('/ingest', declaring(1, { length: 2 ** 50 }))).toEqual(tooLarge);
  expect(await refusal('/ingest', declaring(1000, { size: 8 * MiB, codec: 'br' }))).toEqual(tooLarge);
  expect(await refusal('/sync-receive?from=b', declaring(10_001, {}))).toEqual(tooLarge);
});

test('a file that declares a hundred million fragments costs no more than those it sent', async () => {
  const { part } = randomFile('endless');
  const total = limits.fileFragments;
  const endless = { ...part, head: { ...part.head, total }, manifest: { ...part.manifest, size: 2 ** 50 } };
  const outcome = await send(node, { batch: Buffer.concat(encodeBatch([endless])) });
  expect(outcome).toMatchObject({ state: 'receiving', missing: [[2, total]] });
});

test('a fragment that inflates past its declared size is refused, and nothing is stored', async () => {
  const { part, id } = randomFile('bomb');
  const data = brotliCompressSync(Buffer.alloc(300 * MiB), { params: { [constants.BROTLI_PARAM_QUALITY]: 0 } });
  const { index, size, checksum } = part.fragments[0];
  const crc = crc32(data, crc32(`${id}:${index}:${size}:${checksum}:br:`));
  const batch = encodeBatch([{ ...part, fragments: [{ index, size, checksum, codec: 'br', crc, data }] }]);
  const reply = await node.post('/ingest', Buffer.concat(batch));
  expect([reply.status, (await reply.json()).error.message]).toEqual([400, expect.stringMatching(/declared size/)]);
  expect((await node.request(`/files/${id}`)).status).toBe(404);
});

test('JSON that would blow up when parsed is refused, in each wire format', async () => {
  const objects = (bytes) => `[${'{},'.repeat(bytes / 3 - 2)}{}]`;
  const nested = (bytes) => '['.repeat(bytes / 2) + ']'.repeat(bytes / 2);
  for (const json of [objects, nested]) {
    expect(await refusal('/ingest', json(30 * MiB))).toEqual({ status: 400, code: 'bad_json' });
    expect((await refusal('/ingest', batchWithHeader(json(limits.batchHeaderBytes)))).status).toBe(400);
  }
  const envelope = hex(objects(15 * MiB));
  const reply = await node.post(`/api/consumer/fragment/${md5(envelope)}`, envelope);
  expect([reply.status, await reply.text()]).toEqual([400, 'KO']);
});

test('MessagePack that would blow up when parsed is refused', async () => {
  const bodies = [
    Buffer.from('ddffffffff', 'hex'), // an array of four billion
    Buffer.alloc(3 * 20_000, 'dcffff', 'hex'), // arrays of 65,535 within each other
    Buffer.alloc(limits.rpcBodyBytes, 0x91), // arrays of one within each other
    Buffer.concat([Buffer.from('dd003ffff0', 'hex'), Buffer.alloc(0x3ffff0, 0x80)]), // four million empty maps
  ];
  for (const body of bodies) expect(await refusal('/rpc/uploads/report', body)).toEqual(tooLarge);
});

test('batches of very many tiny fragments, all at once, are stored or told to try again', async () => {
  const { batch } = randomFile('tiny', limits.batchFragments, 1);
  const uploads = Array.from({ length: 40 }, () => openUpload(`${node.url}/ingest`).end(batch));
  const statuses = (await Promise.all(uploads.map(({ reply }) => reply))).map(({ status }) => status);
  expect(new Set(statuses)).toEqual(new Set([200, 503]));
});

test('200 slow uploads are refused or wait their turn, while the node serves readers and peers', async () => {
  const { batch, id, bytes } = randomFile('slow', 1, 2 * MiB);
  const refused = [];
  const uploads = Array.from({ length: 200 }, () =>
    openUpload(`${node.url}/ingest`, { 'content-length': batch.length }),
  );
  onTestFinished(() => uploads.map((upload) => upload.destroy()));
  for (const upload of uploads) {
    upload.reply.then((reply) => refused.push(reply));
    upload.write(batch.subarray(0, -1));
  }
  const room = Math.floor((limits.inFlightBytes - limits.peerReserveBytes) / batch.length);
  await until('all for which there is no room have their answer', () => refused.length >= 200 - room);
  for (const { status, headers, body, error } of refused) {
    expect([error, status, headers?.['retry-after']]).toEqual([undefined, 503, '1']);
    expect(JSON.parse(body).error.code).toBe('busy');
  }

  const fromPeer = randomFile('from a peer', 3, 8 * MiB);
  expect((await send(node, fromPeer, '/sync-receive?from=b')).receipt).toBeDefined();
  expect((await send(node, randomFile('small', 1, KiB))).receipt).toBeDefined();
  expect((await node.content(fromPeer.id)).equals(fromPeer.bytes)).toBe(true);
  expect(await node.tick()).toMatchObject({ ran: true });

  const waiting = uploads.filter((upload) => !upload.destroyed);
  const replies = await Promise.all(waiting.map((upload) => upload.end(batch.subarray(-1)).reply));
  expect(replies.filter(({ status }) => status !== 503).map(({ status }) => status)).toContain(200);
  expect(replies.filter(({ status }) => status !== 200 && status !== 503)).toEqual([]);
  expect((await node.content(id)).equals(bytes)).toBe(true);
});

test('uploads that are cut give their room back', async () => {
  const body = Buffer.alloc(30 * MiB);
  for (let i = 0; i < 3; i++) {
    const upload = openUpload(`${node.url}/ingest`);
    upload.write(body);
    await Promise.race([once(upload, 'drain'), upload.reply]);
    upload.destroy();
  }
  await until('a large body is read again', async () => (await refusal('/ingest', body)).status === 400);
});
