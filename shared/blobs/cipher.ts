import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import * as v from 'valibot';
import type { Fragment } from '../protocol/fragment.ts';

const nonceBytes = 12;
const tagBytes = 16;

/** What encryption adds to each fragment. */
export const cipherBytes = nonceBytes + tagBytes;

export const BlobKey = v.pipe(
  v.string(),
  v.trim(),
  v.regex(/^[\da-f]{64}$/i, 'must be 32 bytes as 64 hex digits, as `openssl rand -hex 32` prints them'),
  v.transform((hex) => Buffer.from(hex, 'hex')),
);

type Identity = Pick<Fragment, 'index' | 'checksum'>;

/** AES-256-GCM, fragment by fragment, so that a range costs only the fragments that it touches. */
export class Cipher {
  /** Tells this key from any other, and gives nothing away. */
  readonly keyId: string;
  readonly #key: Buffer;

  constructor(key: Buffer) {
    this.#key = key;
    this.keyId = this.#derive('key id').toString('hex').slice(0, 16);
  }

  /** Each file has a key of its own, since random nonces are safe for only 2^32 uses of one key. */
  #derive(label: string): Buffer {
    return createHmac('sha256', this.#key).update(label).digest();
  }

  encrypt(id: string, { index, checksum }: Identity, data: Buffer): Buffer[] {
    const nonce = randomBytes(nonceBytes);
    const cipher = createCipheriv('aes-256-gcm', this.#derive(id), nonce).setAAD(Buffer.from(`${index}:${checksum}`));
    const encrypted = cipher.update(data);
    cipher.final();
    return [nonce, encrypted, cipher.getAuthTag()];
  }

  /** Undefined for bytes that were changed, or that are another fragment's. */
  decrypt(id: string, { index, checksum }: Identity, bytes: Buffer): Buffer | undefined {
    try {
      const decipher = createDecipheriv('aes-256-gcm', this.#derive(id), bytes.subarray(0, nonceBytes), {
        authTagLength: tagBytes,
      });
      decipher.setAAD(Buffer.from(`${index}:${checksum}`)).setAuthTag(bytes.subarray(-tagBytes));
      const data = decipher.update(bytes.subarray(nonceBytes, -tagBytes));
      decipher.final();
      return data;
    } catch {
      return undefined;
    }
  }
}
