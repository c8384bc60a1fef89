import { DropmeshError } from '../base/errors.ts';
import type { FileHead } from './file.ts';
import type { Part } from './fragment.ts';
import { decodeJsonFragment, encodeJsonFragment, fromHex, md5, toHex } from './json-fragment.ts';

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
