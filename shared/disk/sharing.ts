import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { backoffMs } from '../base/time.ts';

/**
 * Windows refuses to rename or remove a file that another program has open, as a virus scanner does with each new one.
 * This repeats `step`, with whatever checks it has, for a while. The first try is made before the call returns.
 */
export async function whenFree<T>(step: () => T): Promise<T> {
  const deadline = performance.now() + limits.sharingMs;
  for (let failures = 1; ; failures++) {
    try {
      return step();
    } catch (error) {
      if (process.platform !== 'win32' || !hasCode(error, 'EBUSY', 'EPERM', 'EACCES') || performance.now() > deadline)
        throw error;
    }
    await sleep(backoffMs(failures, limits.backoffMinMs / 4, limits.sharingMs / 20));
  }
}
