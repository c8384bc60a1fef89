import type * as v from 'valibot';
import { hashOfSecret, newSecret } from '../../shared/access/keyring.ts';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { Caller } from '../../shared/http/server/access.ts';
import { type KeyInfo, type KeyRecord, type KeyRequest, keyRights } from '../../shared/protocol/access-keys.ts';
import { covers, describeScope } from '../../shared/protocol/scope.ts';
import type { StoredKey } from '../../shared/store/access-keys.ts';
import { readKeys, saveAccessRecords, stateOfKey } from '../../shared/store/access-keys.ts';
import type { Store } from '../../shared/store/store.ts';

function iso(time: number | undefined): string | null {
  return time === undefined ? null : new Date(time).toISOString();
}

export function infoOfKey(store: Store, key: StoredKey): KeyInfo {
  const { name, can, producers = null, prefix = null, createdBy } = key;
  const times = {
    createdAt: iso(key.createdAt) as string,
    expiresAt: iso(key.expiresAt),
    revokedAt: iso(key.revokedAt),
  };
  return { name, can, producers, prefix, state: stateOfKey(store, key), createdBy, ...times };
}

function checkNoWider(parent: KeyRecord, child: KeyRecord): void {
  const refuse = (cause: string): never => {
    throw new DropmeshError('forbidden', `a key cannot make a wider one, and this key ${cause}`);
  };
  const lacked = child.can.find((right) => !parent.can.includes(right));
  if (lacked) refuse(`lacks the right ${lacked}`);
  if (!covers(parent, child)) refuse(`is limited to ${describeScope(parent)}`);
  if ((child.expiresAt ?? Infinity) > (parent.expiresAt ?? Infinity)) refuse(`expires at ${iso(parent.expiresAt)}`);
  if (child.endedBy.length > limits.keyDepth) refuse(`ends a line of ${limits.keyDepth} keys that made each other`);
}

export async function addKey(
  store: Store,
  caller: Caller,
  { name, can, producers, prefix, expires }: v.InferOutput<typeof KeyRequest>,
): Promise<{ key: KeyRecord; secret: string }> {
  const now = store.now.getTime();
  const expiresAt = expires?.(now);
  if (expiresAt !== undefined && expiresAt <= now) throw new DropmeshError('bad_request', 'expires is in the past');
  const scope = { producers: producers && [...new Set(producers)], prefix };
  if (Buffer.byteLength(JSON.stringify(scope)) > limits.keyScopeBytes)
    throw new DropmeshError(
      'bad_request',
      `the producers and the prefix may have ${limits.keyScopeBytes} bytes in all`,
    );
  const keys = await readKeys(store);
  const namesakes = keys.filter((key) => key.name === name);
  const generation = Math.max(0, ...namesakes.map((key) => key.generation)) + 1;
  const secret = newSecret();
  const key: KeyRecord = {
    _id: hashOfSecret(secret),
    name,
    generation,
    can: keyRights.filter((right) => can.includes(right)),
    ...scope,
    createdAt: now,
    createdBy: caller.name,
    expiresAt,
    endedBy: [`revoked:${name}/${generation}`, ...(caller.key?.endedBy ?? [])],
  };
  if (caller.key) checkNoWider(caller.key, key);
  if (namesakes.some(({ revokedAt }) => revokedAt === undefined))
    throw new DropmeshError('conflict', `a key named ${name} exists already: revoke it first, or choose another name`);
  if (keys.length >= limits.keys) throw new DropmeshError('conflict', `a mesh can have ${limits.keys} keys, ever`);
  await saveAccessRecords(store, [key]);
  return { key, secret };
}

/** A repeat changes nothing, and gives the key again. */
export async function revokeKey(
  store: Store,
  caller: Caller,
  name: string,
): Promise<{ key: StoredKey; descendants: string[] }> {
  const keys = await readKeys(store);
  const namesakes = keys.filter((key) => key.name === name && covers(caller, key));
  const newest = namesakes.at(-1);
  if (!newest) throw new DropmeshError('not_found', `no key is named ${name}`);
  const live = keys.filter(({ revokedAt }) => revokedAt === undefined);
  const ids = new Set(namesakes.filter((key) => live.includes(key)).map(({ endedBy }) => endedBy[0] as string));
  const revokedAt = store.now.getTime();
  await saveAccessRecords(
    store,
    [...ids].map((_id) => ({ _id, revokedAt })),
  );
  const descendants = live.filter((key) => key.name !== name && key.endedBy.some((id) => ids.has(id)));
  return {
    key: { ...newest, revokedAt: newest.revokedAt ?? revokedAt },
    descendants: descendants.map((key) => key.name),
  };
}
