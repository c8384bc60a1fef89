import { hash } from 'node:crypto';
import * as v from 'valibot';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { check, digits, timestamp } from '../base/values.ts';
import { tooLarge } from './batch.ts';
import { type FileHead, Filename, fileId, Producer } from './file.ts';
import { checkIndex, type Part, pack } from './fragment.ts';
import { parseJson } from './json.ts';

export const JsonFragment = v.object({
  payload: v.object({
    metadata: v.object({ instance: Producer, checksum: v.string() }),
    text: v.string(),
  }),
  timestamp,
  filename: Filename,
  total: digits(1, limits.fileFragments),
  index: digits(0, Number.MAX_SAFE_INTEGER),
});

export function md5(data: string | Buffer): string {
  return hash('md5', data).toUpperCase();
}

export function toHex(bytes: Buffer): string {
  return bytes.toString('hex').toUpperCase();
}

export function fromHex(text: string, what: string): Buffer {
  // Buffer.from stops quietly at a bad digit, and looks only at the low byte of each character.
  if (text.length % 2 === 1 || /[^0-9a-f]/i.test(text)) {
    throw new DropmeshError('bad_hex', `${what} must be an even number of hex digits`);
  }
  return Buffer.from(text, 'hex');
}

/** Parsed, a body made of nothing but brackets takes twenty times its size. A fragment has a dozen of them. */
function checkShape(body: Buffer): void {
  let count = 0;
  for (const mark of '{[,') {
    for (let at = body.indexOf(mark); at >= 0; at = body.indexOf(mark, at + 1)) {
      if (++count > limits.jsonPunctuation) throw new DropmeshError('bad_json', 'too many values for a JSON fragment');
    }
  }
}

export function decodeJsonFragment(body: Buffer, maxFragmentBytes: number = limits.fragmentBytes): Part {
  if (body.length > limits.jsonPunctuation) checkShape(body);
  const { payload, filename, timestamp, total, index } = check(JsonFragment, parseJson(body));
  checkIndex(index, total);
  if (payload.text.length > 2 * maxFragmentBytes) throw tooLarge('a fragment', maxFragmentBytes);
  const plain = fromHex(payload.text, 'payload.text');
  if (md5(payload.text) !== payload.metadata.checksum.toUpperCase()) {
    throw new DropmeshError('bad_checksum', 'payload.metadata.checksum is not the MD5 of payload.text');
  }
  const head = { producer: payload.metadata.instance, filename, timestamp, total, bare: true };
  const id = fileId(head);
  return { id, head, fragments: [pack(id, index, plain)] };
}

export function encodeJsonFragment(head: FileHead, index: number, plain: Buffer): Buffer {
  const text = toHex(plain);
  const fragment: v.InferInput<typeof JsonFragment> = {
    payload: { metadata: { instance: head.producer, checksum: md5(text) }, text },
    timestamp: new Date(head.timestamp).toISOString(),
    filename: head.filename,
    total: String(head.total),
    index: String(index),
  };
  return Buffer.from(JSON.stringify(fragment));
}

export const hexRoute = '/api/consumer/fragment';

/** An envelope is the hex dump of a JSON fragment; the MD5 of that dump travels in the path. */
export function decodeHexEnvelope(body: Buffer, checksum: string, maxFragmentBytes?: number): Part {
  if (md5(body) !== checksum.toUpperCase()) {
    throw new DropmeshError('bad_checksum', 'the checksum in the path is not the MD5 of the body');
  }
  return decodeJsonFragment(fromHex(body.toString('latin1'), 'the body'), maxFragmentBytes);
}

export function encodeHexEnvelope(head: FileHead, index: number, plain: Buffer): { body: Buffer; checksum: string } {
  const body = Buffer.from(toHex(encodeJsonFragment(head, index, plain)), 'latin1');
  return { body, checksum: md5(body) };
}
