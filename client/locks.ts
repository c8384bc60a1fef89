import { DropmeshError, hasCode } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import { pause } from '../shared/base/time.ts';
import type { Lock } from '../shared/protocol/locks-service.ts';
import type { Abortable } from './options.ts';

interface Locks {
  renewLock(lock: Lock, options: Abortable): Promise<Lock>;
  unlock(lock: Lock): Promise<void>;
}

/**
 * Renews until `done`, and calls `lose` once the grant may be about to end. A grant is counted from before it was
 * asked for, on this process's own clock, so no two clocks have to agree.
 */
async function keep(locks: Locks, lock: Lock, askedAt: number, done: AbortSignal, lose: () => void): Promise<void> {
  const deadlineFrom = (at: number): NodeJS.Timeout => setTimeout(lose, at + 0.9 * lock.leaseMs - performance.now());
  let deadline = deadlineFrom(askedAt);
  for (let waitMs = lock.leaseMs / 4; ; ) {
    await pause(waitMs, done);
    if (done.aborted) return clearTimeout(deadline);
    const at = performance.now();
    try {
      await locks.renewLock(lock, { signal: done });
      clearTimeout(deadline);
      deadline = deadlineFrom(at);
      waitMs = lock.leaseMs / 4;
    } catch (error) {
      if (hasCode(error, 'not_holder')) lose();
      waitMs = Math.min(lock.leaseMs / 20, limits.probeEveryMs);
    }
  }
}

export async function workUnderLock<T>(
  locks: Locks,
  take: () => Promise<Lock>,
  work: (signal: AbortSignal, lock: Lock) => T | Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  let askedAt = performance.now();
  const lock = await take();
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
      await locks.renewLock(lock, { signal });
    }
    keeping = keep(locks, lock, askedAt, done.signal, lose);
    return work(signal ? AbortSignal.any([lost.signal, signal]) : lost.signal, lock);
  };
  const running = run();
  await Promise.allSettled([running]);
  done.abort();
  await keeping;
  // This is what tells a process that was frozen. A lock that cannot be given up runs out by itself.
  if (!lost.signal.aborted) await locks.unlock(lock).catch((error) => hasCode(error, 'not_holder') && lose());
  lost.signal.throwIfAborted();
  return running;
}
