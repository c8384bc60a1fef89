import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { parse, serialize } from 'hono/utils/cookie';
import { DropmeshError } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import type { RequestContext } from './app.ts';
import { headerOf } from './body.ts';

// No node stores a session. Its cookie holds the secret and an end, encrypted, since a browser sends a cookie to every
// port of the host. So it works on each node, and ends with its key.

/** A page that came over HTTP may not replace a cookie of HTTPS, so each has its own. */
const names = { https: '__Host-dropmesh', http: 'dropmesh' };
const [nonceBytes, authTagLength] = [12, 16];

function setCookie(c: RequestContext, value: string, maxAge: number): void {
  // Behind a gateway, only the browser knows the scheme.
  const secure = c.req.header('origin')?.startsWith('https:') ?? false;
  const options = { path: '/', httpOnly: true, sameSite: 'Strict', secure, maxAge } as const;
  c.header('set-cookie', serialize(secure ? names.https : names.http, value, options));
  if (secure) c.header('set-cookie', serialize(names.http, '', { path: '/', maxAge: 0 }), { append: true });
}

export function sessionCookieOf(c: RequestContext): string | undefined {
  const cookies = parse(headerOf(c, 'cookie') ?? '');
  return cookies[names.https] || cookies[names.http] || undefined;
}

export function startSession(c: RequestContext, key: Buffer, secret: string): void {
  const nonce = randomBytes(nonceBytes);
  const cipher = createCipheriv('aes-256-gcm', key, nonce, { authTagLength });
  const sealed = [cipher.update(JSON.stringify([secret, Date.now() + limits.sessionMs])), cipher.final()];
  setCookie(c, Buffer.concat([nonce, cipher.getAuthTag(), ...sealed]).toString('base64url'), limits.sessionMs / 1000);
}

export function endSession(c: RequestContext): void {
  setCookie(c, '', 0);
}

function unseal(key: Buffer, cookie: string): [secret: string, endsAt: number] | undefined {
  const bytes = Buffer.from(cookie, 'base64url');
  try {
    const decipher = createDecipheriv('aes-256-gcm', key, bytes.subarray(0, nonceBytes), { authTagLength });
    decipher.setAuthTag(bytes.subarray(nonceBytes, nonceBytes + authTagLength));
    const plain = [decipher.update(bytes.subarray(nonceBytes + authTagLength)), decipher.final()];
    return JSON.parse(Buffer.concat(plain).toString());
  } catch {
    return undefined;
  }
}

/** The secret with which the session was started. */
export function openSession(key: Buffer, cookie: string): string {
  const [secret, endsAt = 0] = unseal(key, cookie) ?? [];
  if (!secret || endsAt <= Date.now()) throw new DropmeshError('unauthorized', 'the session has ended');
  return secret;
}
