import { DropmeshError } from '../base/errors.ts';

// It drops a BOM.
const utf8 = new TextDecoder('utf-8', { fatal: true });

function faultOf(bytes: Uint8Array, cause: unknown): string {
  if (bytes.length === 0) return 'empty, and must be JSON';
  return cause instanceof SyntaxError ? 'not valid JSON' : 'not UTF-8: save the JSON in that encoding';
}

export function parseJson(bytes: Uint8Array, what = 'the body'): unknown {
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (cause) {
    // The parser's own message quotes the body.
    throw new DropmeshError('bad_json', `${what} is ${faultOf(bytes, cause)}`, cause);
  }
}
