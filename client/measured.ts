import type { Hash } from 'node:crypto';
import { DropmeshError, messageOf } from '../shared/base/errors.ts';

/**
 * Passes on exactly `size` bytes, and hashes them. The last byte completes the file on the node, so the last chunk
 * waits until the source has ended well: one that fails late, or is too long, is never stored.
 */
export async function* measured(
  source: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
  size: number,
  hash: Hash,
): AsyncGenerator<Uint8Array> {
  let length = 0;
  let last: Uint8Array | undefined;
  try {
    for await (const chunk of source) {
      if (!(chunk instanceof Uint8Array)) throw new DropmeshError('bad_request', 'the body must give bytes, not text');
      length += chunk.length;
      if (length > size) break;
      hash.update(chunk);
      if (length < size) yield chunk;
      else last ??= chunk;
    }
  } catch (cause) {
    if (cause instanceof DropmeshError) throw cause;
    throw new DropmeshError('source_stuck', `cannot read the body: ${messageOf(cause)}`, cause);
  }
  if (length !== size) {
    throw new DropmeshError('source_changed', `the body has ${length > size ? 'more' : 'fewer'} than ${size} bytes`);
  }
  if (last?.length) yield last;
}
