import { createHash, randomBytes } from 'node:crypto';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { encodeBatch } from '../../shared/protocol/batch.ts';
import { digestOf, fileId } from '../../shared/protocol/file.ts';
import { pack } from '../../shared/protocol/fragment.ts';
import { sha256 } from './files.ts';

export function md5(characters) {
  return createHash('md5').update(characters).digest('hex').toUpperCase();
}

export function hex(bytes) {
  return Buffer.from(bytes).toString('hex').toUpperCase();
}

/** A file of `total` random fragments, with the one batch that carries it whole. */
export function randomFile(filename, total = 1, fragmentSize = 100, producer = 'p1') {
  const head = { producer, filename, timestamp: Date.now(), total, bare: false };
  const id = fileId(head);
  const bytes = randomBytes(total * fragmentSize);
  const fragments = Array.from({ length: total }, (_, i) =>
    pack(id, i + 1, bytes.subarray(i * fragmentSize, (i + 1) * fragmentSize)),
  );
  const manifest = { size: bytes.length, sha256: sha256(bytes), mtime: 0, digest: digestOf(fragments) };
  const part = { id, head, fragments, manifest };
  return { id, bytes, part, batch: Buffer.concat(encodeBatch([part])) };
}

/** Resolves with the file's outcome. With one copy asked for, the rest is left to ticks. */
export async function send(node, { batch }, path = '/ingest?copies=1') {
  return (await node.json(path, { method: 'POST', body: batch })).files[0];
}

export async function refusalOf(response) {
  return { status: response.status, code: (await response.json()).error?.code };
}

/** A POST whose body the test writes itself. `reply` has the status, headers and body, or the error that cut it. */
export function openUpload(url, headers = {}) {
  const upload = request(url, { method: 'POST', headers: { connection: 'keep-alive', ...headers }, agent: false });
  upload.reply = new Promise((resolve) => {
    const cut = (error) => resolve({ error });
    upload.on('error', cut).on('response', (response) => {
      const { statusCode: status, headers } = response;
      text(response).then((body) => resolve({ status, headers, body }), cut);
    });
  }).finally(() => upload.destroy());
  upload.flushHeaders();
  return upload;
}
