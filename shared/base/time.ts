import { setImmediate } from 'node:timers/promises';
import { limits } from './limits.ts';

/** Lets a loop sleep until a time on the monotonic clock, or until someone has news for it. */
export class Alarm {
  #rung = false;
  #wake: (() => void) | undefined;

  /** Ends the present wait, or the next one. */
  ring(): void {
    this.#rung = true;
    this.#wake?.();
  }

  async wait(until: number, signal: AbortSignal): Promise<void> {
    if (!this.#rung && !signal.aborted) {
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          clearTimeout(timer);
          signal.removeEventListener('abort', wake);
          resolve();
        };
        const timer = setTimeout(wake, Math.min(Math.max(Math.ceil(until - performance.now()), 0), limits.timerMs));
        signal.addEventListener('abort', wake);
        this.#wake = wake;
      });
    }
    this.#rung = false;
  }
}

/** A sleep that ends early, and quietly, when the signal aborts. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Alarm().wait(performance.now() + ms, signal);
}

/** How long to wait after this many failures in a row. */
export function backoffMs(
  failures: number,
  minMs: number = limits.backoffMinMs,
  maxMs: number = limits.backoffMaxMs,
): number {
  return Math.min(minMs * 2 ** (failures - 1), maxMs);
}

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
