import PQueue from 'p-queue';
import { limits } from '../../shared/base/limits.ts';
import { BatchSize, type Speed } from '../../shared/http/client/batch-size.ts';
import { type Pacer, pacersOf } from '../../shared/http/client/pacer.ts';
import type { WatcherOptions } from '../context.ts';

/**
 * How many bytes may be on their way at once. The window closes when passes are slow: first passes shrink, then fewer
 * are sent at once, and below one fragment the timeout grows instead. So every link gets some pass through.
 */
export class Window {
  readonly passFragments: number;
  readonly #queue = new PQueue();
  readonly #fragmentSize: number;
  readonly #maxPasses: number;
  readonly #size: BatchSize;
  readonly #pacer: Pacer | undefined;

  constructor({ pass, fragmentSize, bandwidth, protocol }: WatcherOptions) {
    const passBytes = pass
      ? Math.min(pass * fragmentSize, limits.bodyBytes / 2)
      : Math.max(limits.passBytes, fragmentSize);
    this.passFragments = pass ?? limits.page;
    this.#fragmentSize = fragmentSize;
    this.#maxPasses = protocol === 'hex' ? 1 : limits.passesInFlight;
    this.#pacer = pacersOf(bandwidth)?.up;
    const max = passBytes * this.#maxPasses;
    // Starting at one pass spares a slow link a timeout, and a quick link opens the window within a few passes.
    this.#size = new BatchSize(pass ? max : passBytes, fragmentSize / 64, max);
    this.#fitQueue();
  }

  /** Under a limit, two seconds' worth: a small file waits for a whole pass. */
  get #bytes(): number {
    return Math.min(this.#size.bytes, 2 * (this.#pacer?.rate ?? Infinity));
  }

  #fitQueue(): void {
    this.#queue.concurrency = Math.min(Math.max(Math.floor(this.#bytes / this.#fragmentSize), 1), this.#maxPasses);
  }

  get passBytes(): number {
    return Math.max(this.#bytes / this.#maxPasses, this.#fragmentSize);
  }

  /** Compression lets a pass hold more, up to what a node will unpack at once. */
  get passPlainBytes(): number {
    return Math.min(this.passBytes * 2, limits.bodyBytes / 2);
  }

  /** Runs `work` when a place is free. Higher priorities go first. */
  enter<T>(priority: number, work: () => Promise<T>): Promise<T> {
    return this.#queue.add(work, { priority });
  }

  /** Gives a request of so many bytes its timeout, and learns from how long it takes. */
  time<T>(bytes: number, request: (timeoutMs: number) => Promise<T>): Promise<T> {
    const before = this.#size.bytes;
    // A small request is quick on any link.
    const telling = bytes >= this.passBytes / 4;
    // Changes start from `before`, so that passes which ran side by side count once.
    const resize = (speed: Speed, now: number): number => {
      if (speed === 'timedOut') return Math.min(now, before / 4);
      if (speed === 'slow' && before > this.#fragmentSize) return Math.min(now, before / 2);
      return speed === 'quick' && telling ? Math.max(now, before * 2) : now;
    };
    const timeoutMs = limits.requestMs * Math.max(this.#fragmentSize / before, 1);
    return this.#size.time(() => request(timeoutMs), resize).finally(() => this.#fitQueue());
  }
}
