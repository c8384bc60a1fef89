import { hasCode } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';

export type Speed = 'quick' | 'fair' | 'slow' | 'timedOut';

const growIfQuick = (speed: Speed, bytes: number): number => (speed === 'quick' ? 4 * bytes : bytes);

/**
 * A size that follows how long transfers take. By default it starts small and grows while they are quick, so a slow
 * link gets its batches through without anything being remembered about it.
 */
export class BatchSize {
  bytes: number;
  readonly #clamp: (bytes: number) => number;

  constructor(first: number = limits.firstBatchBytes, min = 0, max: number = limits.passBytes) {
    this.#clamp = (bytes) => Math.min(Math.max(bytes, min), max);
    this.bytes = this.#clamp(first);
  }

  async time<T>(transfer: () => Promise<T>, resize = growIfQuick): Promise<T> {
    const startedAt = performance.now();
    const result = await transfer().catch((error) => {
      if (hasCode(error, 'timeout')) this.bytes = this.#clamp(resize('timedOut', this.bytes));
      throw error;
    });
    const share = (performance.now() - startedAt) / limits.requestMs;
    this.bytes = this.#clamp(resize(share < 1 / 16 ? 'quick' : share > 1 / 4 ? 'slow' : 'fair', this.bytes));
    return result;
  }
}
