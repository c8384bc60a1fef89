import { createHmac, timingSafeEqual } from 'node:crypto';
import * as v from 'valibot';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';

// As the Standard Webhooks specification has it: https://www.standardwebhooks.com

const rule = 'must be at least 16 random bytes in Base64, as from `openssl rand -base64 32`, with or without whsec_';

export const WebhookSecret = v.pipe(
  v.string(),
  v.transform((text) => text.replace(/^whsec_/, '')),
  v.base64(rule),
  v.transform((text) => Buffer.from(text, 'base64')),
  v.check((key) => key.length >= 16, rule),
);

function signatureOf(key: Buffer, id: string, timestamp: string, body: Buffer): string {
  return `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64')}`;
}

export function signedHeaders(key: Buffer, id: string, body: Buffer): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  return {
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': signatureOf(key, id, timestamp, body),
  };
}

export function checkSignature(key: Buffer, headers: Record<string, string>, body: Buffer): void {
  const { 'webhook-id': id = '', 'webhook-timestamp': timestamp = '', 'webhook-signature': given = '' } = headers;
  const expected = Buffer.from(signatureOf(key, id, timestamp, body));
  const candidates = given.split(' ').map((text) => Buffer.from(text));
  if (!candidates.some((candidate) => candidate.length === expected.length && timingSafeEqual(candidate, expected)))
    throw new DropmeshError('forbidden', 'the signature does not match DROPMESH_WEBHOOK_SECRET');
  if (!(Math.abs(Date.now() - 1000 * Number(timestamp)) <= limits.signatureMs))
    throw new DropmeshError('forbidden', "the signature's time is too far from this machine's clock");
}
