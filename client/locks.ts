import { randomUUID } from 'node:crypto';
import { DropmeshError, hasCode } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { pause } from '../shared/base/time.ts';
import { check } from '../shared/base/values.ts';
import { type Lock, LockName, LockRequest } from '../shared/protocol/locks-service.ts';
import { type Connection, callRoute } from './connection.ts';
import type { LockOptions } from './options.ts';

/** The lock routes, as DropmeshClient offers them. */
export class Locks {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async #lock({ node, key, owner = randomUUID(), signal, ...rest }: LockOptions): Promise<Lock> {
    const body = check(LockRequest, { owner, ...rest });
    return callRoute(this.#connection, 'lock', {
      params: check(LockName, { node, key }),
      body,
      waitMs: body.waitMs,
      signal,
    });
  }

  tryLock(options: LockOptions): Promise<Lock | null> {
    return this.#lock(options).catch((error) => (hasCode(error, 'locked') ? null : Promise.reject(error)));
  }

  async renew(lock: Lock, { leaseMs = lock.leaseMs, signal }: Pick<LockOptions, 'leaseMs' | 'signal'>): Promise<Lock> {
    const { owner, fence } = lock;
    return callRoute(this.#connection, 'renewLock', {
      params: check(LockName, lock),
      body: { owner, fence, leaseMs },
      signal,
    });
  }

  async unlock(lock: Lock, { requestId, signal }: Pick<LockOptions, 'requestId' | 'signal'>): Promise<void> {
    const { owner, fence } = lock;
    await callRoute(this.#connection, 'unlock', {
      params: check(LockName, lock),
      query: { owner, fence, requestId },
      signal,
    });
  }

  async isHeldBy({
    owner,
    signal,
    ...name
  }: LockName & Pick<LockOptions, 'signal'> & { owner: string }): Promise<boolean> {
    return (await callRoute(this.#connection, 'getLock', { params: check(LockName, name), signal })).owner === owner;
  }

  /**
   * Renews until `done`, and calls `lose` once the grant may be about to end. A grant is counted from before it was
   * asked for, on this process's own clock, so no two clocks have to agree.
   */
  async #keep(lock: Lock, askedAt: number, done: AbortSignal, lose: () => void): Promise<void> {
    const deadlineFrom = (at: number): NodeJS.Timeout => setTimeout(lose, at + 0.9 * lock.leaseMs - performance.now());
    let deadline = deadlineFrom(askedAt);
    for (let waitMs = lock.leaseMs / 4; ; ) {
      await pause(waitMs, done);
      if (done.aborted) return clearTimeout(deadline);
      const at = performance.now();
      try {
        await this.renew(lock, { signal: done });
        clearTimeout(deadline);
        deadline = deadlineFrom(at);
        waitMs = lock.leaseMs / 4;
      } catch (error) {
        if (hasCode(error, 'not_holder')) lose();
        waitMs = Math.min(lock.leaseMs / 20, limits.probeEveryMs);
      }
    }
  }

  async withLock<T>(options: LockOptions, work: (signal: AbortSignal, lock: Lock) => T | Promise<T>): Promise<T> {
    let askedAt = performance.now();
    const lock = await this.#lock(options);
    const [lost, done] = [new AbortController(), new AbortController()];
    const lose = (): void => {
      lost.abort(new DropmeshError('not_holder', 'the lock was lost before the work had ended'));
      done.abort();
    };
    let keeping: Promise<void> | undefined;
    const run = async (): Promise<T> => {
      // After a long wait, nothing says when within it the grant began.
      if (performance.now() - askedAt > lock.leaseMs / 4) {
        askedAt = performance.now();
        await this.renew(lock, { signal: options.signal });
      }
      keeping = this.#keep(lock, askedAt, done.signal, lose);
      return work(options.signal ? AbortSignal.any([lost.signal, options.signal]) : lost.signal, lock);
    };
    const running = run();
    await Promise.allSettled([running]);
    done.abort();
    await keeping;
    // This is what tells a process that was frozen. A lock that cannot be given up runs out by itself.
    if (!lost.signal.aborted) await this.unlock(lock, {}).catch((error) => hasCode(error, 'not_holder') && lose());
    lost.signal.throwIfAborted();
    return running;
  }
}
