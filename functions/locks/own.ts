import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { backoffMs, pause } from '../../shared/base/time.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { Lock, LockName, LockState, locksService } from '../../shared/protocol/locks-service.ts';
import type { Handlers } from '../../shared/protocol/service.ts';
import { type Grant, Lease, readGrant } from '../../shared/store/lease.ts';
import type { Store } from '../../shared/store/store.ts';

/** The mesh's own keys start with `mesh/`, so no user's key can be one of them. */
function leaseKeyOf(key: string): string {
  return `lock/${key}`;
}

function lockOf({ node, key }: LockName, { owner, fence, expiresAt, count = 1 }: Grant, leaseMs: number): Lock {
  return { node, key, owner, fence, expiresAt: expiresAt.toISOString(), count, leaseMs };
}

function stateOf(store: Store, { node, key }: LockName, grant: Grant | null): LockState {
  if (!grant?.count || grant.expiresAt <= store.now)
    return { node, key, owner: null, fence: grant?.fence ?? 0, expiresAt: null, count: 0 };
  const { leaseMs: _, ...state } = lockOf({ node, key }, grant, 0);
  return state;
}

function notHolder(): never {
  throw new DropmeshError('not_holder', 'this owner and fence do not hold the lock; it may have run out');
}

/** The locks that live in this node's store. */
export function ownLocks({ database, stopping }: Uses<'database' | 'stopping'>): Handlers<typeof locksService> {
  async function open({ node }: LockName): Promise<Store> {
    const store = await database.open();
    // With a wrong URL in some node's --peers, one lock would else live in two stores.
    if (store.name !== node) throw new DropmeshError('unknown_node', `this is node ${store.name}, not ${node}`);
    return store;
  }

  return {
    async lock({ owner, waitMs, leaseMs, requestId, ...name }, { signal }) {
      const store = await open(name);
      const giveUpAt = performance.now() + waitMs;
      for (let tries = 1; ; tries++) {
        const grant = await Lease.enter(store, leaseKeyOf(name.key), leaseMs, owner, requestId);
        if (grant.owner === owner) return lockOf(name, grant, leaseMs);
        const leftMs = giveUpAt - performance.now();
        if (leftMs <= 0)
          throw new DropmeshError(
            'locked',
            `another owner holds the lock, until ${grant.expiresAt.toISOString()} at least`,
          );
        await pause(Math.min(backoffMs(tries, 5, limits.lockPollMs) * (0.5 + Math.random() / 2), leftMs), signal);
        if (signal.aborted || stopping.aborted) throw new DropmeshError('busy', 'the wait for the lock was cut short');
      }
    },

    async renew({ owner, fence, leaseMs, ...name }) {
      const lease = new Lease(await open(name), leaseKeyOf(name.key), { owner, fence });
      return lockOf(name, (await lease.renew(leaseMs)) ?? notHolder(), leaseMs);
    },

    async unlock({ owner, fence, requestId, ...name }) {
      const store = await open(name);
      const lease = new Lease(store, leaseKeyOf(name.key), { owner, fence });
      return stateOf(store, name, (await lease.release(requestId)) ?? notHolder());
    },

    async show(name) {
      const store = await open(name);
      return stateOf(store, name, await readGrant(store, leaseKeyOf(name.key)));
    },
  };
}
