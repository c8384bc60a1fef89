import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { limits } from '../../shared/base/limits.ts';
import { refusal, useNodes } from '../support/in-process.ts';
import { clientOf, secretOf, secure, token } from './support.ts';

const [a, b] = useNodes('a', 'b');
beforeEach(() => secure([a, b]));

const signIn = (headers) => a.request('/session', { method: 'POST', headers });
async function cookieOf(secret) {
  return (await signIn({ authorization: `Bearer ${secret}` })).headers.get('set-cookie').split(';')[0];
}

test('a cookie stands for its key on every node, hides the secret, and ends with the key', async () => {
  const secret = await secretOf(a, 'lab', ['send'], { producers: ['p1'] });
  const headers = { cookie: `other=1; ${await cookieOf(secret)}`, authorization: `Basic ${btoa(':remembered')}` };
  expect(Buffer.from(headers.cookie.split('=').at(-1), 'base64url').includes(secret)).toBe(false);
  const session = { name: 'lab', can: ['send'], producers: ['p1'], prefix: null, expiresAt: null, deletes: true };
  expect(await b.json('/session', { headers })).toEqual({ ...session, by: 'cookie' });
  expect(await clientOf(a, secret).session()).toEqual({ ...session, by: 'header' });
  expect(await refusal(b.request('/files', { headers }))).toEqual([403, 'forbidden']);
  expect(await refusal(a.request('/session', { headers: { ...headers, origin: 'http://other.example' } }))).toEqual([
    403,
    'forbidden',
  ]);
  await clientOf(a).revokeKey('lab');
  const refused = await b.request('/session', { headers });
  expect([refused.status, refused.headers.get('www-authenticate')]).toEqual([401, 'Bearer realm="dropmesh"']);
});

test('it ends with its time and with the full token, and cannot be altered or prolong itself', async () => {
  const cookie = await cookieOf(token);
  const status = async (cookie) => (await a.request('/session', { headers: { cookie } })).status;
  expect(await status(cookie)).toBe(200);
  for (const altered of [cookie.slice(0, -2), 'dropmesh=x', 'dropmesh=%', `dropmesh=${token}`])
    expect(await status(altered)).toBe(401);
  expect(await refusal(signIn({ cookie }))).toEqual([401, 'unauthorized']);
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + limits.sessionMs + 1);
  onTestFinished(() => clock.mockRestore());
  expect(await status(cookie)).toBe(401);
  clock.mockRestore();
  await a.configure({ access: { token: 'another', readTokens: [token] } });
  expect(await status(cookie)).toBe(401);
});

test('no script can read it, no other site can have it sent, and over HTTPS it stays there', async () => {
  const from = async (origin) => (await signIn({ authorization: `Bearer ${token}`, origin })).headers.getSetCookie()[0];
  expect(await from('http://localhost')).toMatch(/^dropmesh=.*; HttpOnly; SameSite=Strict$/);
  expect(await from('https://localhost')).toMatch(/^__Host-dropmesh=.*; HttpOnly; Secure; SameSite=Strict$/);
});
