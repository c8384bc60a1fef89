import { setTimeout as sleep } from 'node:timers/promises';

/** A failure that no wait may sit out. */
export class Fatal extends Error {}

/** For `.catch`, on a step of a wait that must succeed every time. */
export function fatal(cause: Error): never {
  throw new Fatal(cause.message, { cause });
}

/** Polls until `condition` returns something truthy, and returns that. A throw counts as "not yet", unless `Fatal`. */
export async function until<T>(what: string, condition: () => T, timeoutMs = 45_000): Promise<NonNullable<Awaited<T>>> {
  const deadline = performance.now() + timeoutMs;
  for (let waitMs = 10; ; waitMs = Math.min(waitMs * 1.5, 150)) {
    let cause: unknown;
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      if (error instanceof Fatal) throw error;
      cause = error;
    }
    if (performance.now() > deadline) throw new Error(`timed out waiting until ${what}`, { cause });
    await sleep(waitMs);
  }
}
