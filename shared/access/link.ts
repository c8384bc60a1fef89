import * as v from 'valibot';
import { DropmeshError, hasCode, messageOf } from '../base/errors.ts';
import { decodeCursor, encodeCursor } from '../base/paging.ts';
import { epochMs } from '../base/values.ts';
import type { Access, Caller } from '../http/server/access.ts';
import type { RequestContext } from '../http/server/app.ts';
import { hmac, isSameSignature } from '../http/server/signature.ts';
import { KeyName } from '../protocol/access-keys.ts';
import { FileId, sha256 } from '../protocol/file.ts';

// No node stores a link. It says what it opens and until when, and is signed for the key or token that made it.

const Claim = v.strictTuple([v.picklist(['file', 'run']), FileId, epochMs, v.nullable(KeyName)]);

export interface Link {
  kind: 'file' | 'run';
  id: string;
  expiresAt: number;
}

function signatureOf(signingKey: Buffer, claim: string): string {
  return hmac(signingKey, `link ${claim}`).subarray(0, 16).toString('hex');
}

export function signLink(access: Access, caller: Caller, { kind, id, expiresAt }: Link): string {
  const claim = encodeCursor([kind, id, expiresAt, caller.key?.name ?? null]);
  return `${claim}.${signatureOf(access.signingKeyOf(caller), claim)}`;
}

/** What the audit calls a link. It does not open it. */
export function labelOf(signed: string): string {
  return `link ${sha256(signed).slice(0, 8)}`;
}

/** Refuses with 403, since a 401 would have a browser ask for a password. */
export async function admitLink(access: Access, c: RequestContext, signed: string): Promise<Link & { caller: Caller }> {
  const [, claim = '', signature = ''] = /^(.*)\.(.*)$/.exec(signed) ?? [];
  try {
    const [kind, id, expiresAt, keyName] = decodeCursor(Claim, claim);
    const caller = await access.admitSigned(c, { right: 'read', scoped: true }, keyName, (key) =>
      isSameSignature(signatureOf(key, claim), signature),
    );
    if (typeof caller !== 'string') return { kind, id, expiresAt, caller };
  } catch (error) {
    if (hasCode(error, 'unauthorized'))
      throw new DropmeshError('forbidden', `this link has ended: ${messageOf(error)}`);
    if (!hasCode(error, 'bad_cursor')) throw error;
  }
  throw new DropmeshError('forbidden', 'this link is not valid: it was altered or cut short, or its token has changed');
}
