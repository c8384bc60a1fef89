import { DropmeshError } from '../errors.ts';

const utf8 = new TextDecoder('utf-8', { fatal: true });

export function parseJson(bytes: Uint8Array): unknown {
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (cause) {
    // The parser's own message quotes the body.
    throw new DropmeshError('bad_json', 'the body is not valid JSON in UTF-8', cause);
  }
}
