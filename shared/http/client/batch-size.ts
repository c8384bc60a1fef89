import { limits } from '../../base/limits.ts';

/**
 * The size of a tick's batches with one peer. It starts small and grows while batches are quick, so a slow link gets
 * its batches through without anything being remembered about it.
 */
export class BatchSize {
  bytes: number = limits.firstBatchBytes;

  async time<T>(transfer: () => Promise<T>): Promise<T> {
    const startedAt = performance.now();
    const result = await transfer();
    if (performance.now() - startedAt < limits.requestMs / 16) this.bytes = Math.min(4 * this.bytes, limits.passBytes);
    return result;
  }
}
