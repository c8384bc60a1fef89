import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../../shared/base/errors.ts';
import { backoffMs } from '../../shared/base/time.ts';

const passing = ['unreachable', 'timeout', 'too_slow', 'bad_reply', 'incomplete', 'busy', 'store_unavailable'];

/** Repeats a transfer after failures that may pass. The count starts over whenever `position` has moved on. */
export async function retrying<T>(retries: number, attempt: () => Promise<T>, position = (): number => 0): Promise<T> {
  for (let failures = 0; ; ) {
    const before = position();
    try {
      return await attempt();
    } catch (error) {
      failures = position() > before ? 1 : failures + 1;
      if (failures > retries || !hasCode(error, ...passing)) throw error;
      await sleep(backoffMs(failures));
    }
  }
}
