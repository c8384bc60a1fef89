import { Decoder, Encoder } from '@msgpack/msgpack';
import { DropmeshError, messageOf } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { lossIn } from './carried.ts';

export const msgpackType = 'application/msgpack';

type DecodeText = (this: unknown, length: number, headerLength: number) => string;
const decodeText: DecodeText = Reflect.get(Decoder.prototype, 'decodeUtf8String');

/** The library drops a leading U+FEFF from text of over 200 bytes, and has no option for that. A name may have one. */
const decodeUtf8String: DecodeText = function (length, headerLength) {
  const text = decodeText.call(this, length, headerLength);
  return length > 200 && Buffer.byteLength(text) === length - 3 ? `\uFEFF${text}` : text;
};

function newDecoder(): Decoder {
  return Object.defineProperty(new Decoder(), 'decodeUtf8String', { value: decodeUtf8String });
}

const encoding = { ignoreUndefined: true };
let encoder = new Encoder(encoding);
/** It holds on to the last bytes that it was given, so large ones get their own. */
const decoder = newDecoder();

/** MessagePack has no undefined, so no bytes at all stand for it. */
export function toMsgpack(value: unknown, isStrict = false): Buffer<ArrayBuffer> {
  if (value === undefined) return Buffer.alloc(0);
  try {
    const loss = lossIn(value, isStrict);
    if (loss) throw new Error(`${loss[0].slice(1) || 'it'} is ${loss[1]}`);
    const bytes = encoder.encodeSharedRef(value);
    if (bytes.length <= limits.unmeteredBodyBytes) return Buffer.from(bytes);
    // A large value is not copied, and takes the encoder's buffer with it.
    encoder = new Encoder(encoding);
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  } catch (cause) {
    throw new DropmeshError('bad_request', `MessagePack cannot carry the value: ${messageOf(cause)}`, cause);
  }
}

export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

// For the type bytes 0xc4 to 0xdf: how many bytes hold a length, and how many more follow in any case.
const lengthBytes = [1, 2, 4, 1, 2, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4];
const fixedBytes = [0, 0, 0, 1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17, 0, 0, 0, 0, 0, 0, 0];

/** The decoder allocates each array at its declared length, so the declarations are added up first. */
function declaredValues(bytes: Buffer): number {
  let values = 0;
  for (let at = 0; at < bytes.length; ) {
    const type = bytes.readUInt8(at++);
    if (type >= 0x80 && type <= 0x9f) values += type & 0x0f;
    if (type >= 0xa0 && type <= 0xbf) at += type & 0x1f;
    if (type < 0xc4 || type > 0xdf) continue;
    const width = lengthBytes[type - 0xc4] ?? 0;
    const length = width ? bytes.readUIntBE(at, width) : 0;
    at += width + (fixedBytes[type - 0xc4] ?? 0);
    if (type >= 0xdc) values += length;
    else at += length;
  }
  return values;
}

export function fromMsgpack(bytes: Uint8Array): unknown {
  if (bytes.length === 0) return undefined;
  try {
    if (declaredValues(asBuffer(bytes)) <= limits.rpcValues)
      return (bytes.length > limits.unmeteredBodyBytes ? newDecoder() : decoder).decode(bytes);
  } catch (cause) {
    throw new DropmeshError('bad_request', 'the body is not valid MessagePack', cause);
  }
  throw new DropmeshError('too_large', `a call may hold at most ${limits.rpcValues} values`);
}
