import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `condition` returns something truthy, and returns that. A throw counts as "not yet". */
export async function until<T>(what: string, condition: () => T, timeoutMs = 45_000): Promise<NonNullable<Awaited<T>>> {
  const deadline = performance.now() + timeoutMs;
  for (let waitMs = 10; ; waitMs = Math.min(waitMs * 1.5, 150)) {
    let cause: unknown;
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline) throw new Error(`timed out waiting until ${what}`, { cause });
    await sleep(waitMs);
  }
}
