import { setImmediate } from 'node:timers/promises';

const sliceMs = 5;

/** Lets a long run of synchronous work give the network a turn now and then. */
export class TimeSlice {
  /** The time spent between yields. */
  workedMs = 0;
  #since = performance.now();

  get isOver(): boolean {
    return performance.now() - this.#since > sliceMs;
  }

  async yield(signal: AbortSignal): Promise<void> {
    this.workedMs += performance.now() - this.#since;
    await setImmediate();
    signal.throwIfAborted();
    this.#since = performance.now();
  }
}
