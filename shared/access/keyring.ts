import { randomBytes } from 'node:crypto';
import { allFinished } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { grouped } from '../base/group-commit.ts';
import { limits } from '../base/limits.ts';
import { checkEnough } from '../files/list.ts';
import type { Uses } from '../mesh/context.ts';
import { syncKeys } from '../mesh/sync-keys.ts';
import type { KeyInfo } from '../protocol/access-keys.ts';
import { sha256 } from '../protocol/file.ts';
import type { StoredKey } from '../store/access-keys.ts';
import { accessChanges, findKeys, stateOfKey } from '../store/access-keys.ts';
import { isHanging } from '../store/peer-state.ts';
import type { Peer, Store } from '../store/store.ts';

export function newSecret(): string {
  return `dmk_${randomBytes(32).toString('hex')}`;
}

/**
 * All that is stored of a secret. HMAC replaces a key of more than 64 bytes with its SHA-256, so with this prefix the
 * hash can also check a signature of AWS's version 4.
 */
export function hashOfSecret(secret: string): string {
  return sha256(`AWS4${secret}`);
}

type Found = StoredKey & Pick<KeyInfo, 'state'>;

/** Looks secrets up in the store for each request, so that a revocation holds at once in every process. */
export class Keyring {
  readonly #node: Uses<'database' | 'peers'>;
  readonly #named = new Map<string, { keys: Found[]; at: number; changes: number }>();
  #comparedAt = -Infinity;
  /** The peers that did not answer then. */
  #silent: string[] = [];

  readonly #lookUp = grouped(async (wanted: string[]): Promise<Found[]> => {
    const store = await this.#node.database.open();
    await this.#catchUp(store);
    const keys = await findKeys(store, [...new Set(wanted)]);
    return keys.map((key) => ({ ...key, state: stateOfKey(store, key) }));
  });

  constructor(node: Uses<'database' | 'peers'>) {
    this.#node = node;
  }

  async find(secret: string): Promise<Found | undefined> {
    if (!/^dmk_[\da-f]{64}$/.test(secret)) return undefined;
    const hash = hashOfSecret(secret);
    return (await this.#lookUp(hash)).find(({ _id }) => _id === hash);
  }

  /**
   * A name can have been used before. An S3 client sends two requests for each file, so an answer holds for a moment,
   * unless this process hears of a change. A node that may not know of the key yet says that.
   */
  async findNamed(name: string): Promise<Found[]> {
    const [known, at, changes] = [this.#named.get(name), performance.now(), accessChanges];
    if (known?.changes === changes && at - known.at < limits.namedKeyMs) return known.keys;
    const keys = (await this.#lookUp(name)).filter((key) => key.name === name);
    if (keys.length > 0) this.#named.set(name, { keys, at, changes });
    else await checkEnough(await this.#node.database.open(), { found: [], silent: this.#silent });
    return keys;
  }

  /** A node that has been away must hear of revocations before it honours a key, and not only at its next tick. */
  async #catchUp(store: Store): Promise<void> {
    if (performance.now() - this.#comparedAt < limits.keysTrustMs) return;
    const asked = store.peers.filter((peer) => !isHanging(store, peer));
    // Not recorded as the peer's failure: the wait is too short to tell a slow one from a dead one.
    const sync = (peer: Peer): Promise<Peer | undefined> =>
      syncKeys(store, this.#node.peers.link(peer), limits.briefMs).then(
        () => peer,
        (error) => (error instanceof DropmeshError ? undefined : Promise.reject(error)),
      );
    const heard = await allFinished(asked.map(sync));
    this.#silent = store.peers.filter((peer) => !heard.includes(peer)).map(({ name }) => name);
    this.#comparedAt = performance.now();
  }
}
