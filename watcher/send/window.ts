import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { hasCode } from '../../shared/base/errors.ts';
import { KiB, limits } from '../../shared/base/limits.ts';
import type { Pacer } from '../../shared/http/client/transport.ts';
import type { WatcherOptions } from '../options.ts';

/** Shares a byte rate among all requests, a slice at a time, so that a small one gets through beside a large one. */
export function createPacer(bytesPerSecond: number): Pacer {
  const sliceBytes = Math.ceil(Math.min(bytesPerSecond / 20, 64 * KiB));
  // Timers fire late; this much lateness is made up for.
  const slackMs = 50;
  let freeAt = 0;
  return async (pieces, request) => {
    for (const piece of pieces) {
      for (let start = 0; start < piece.length && !request.destroyed; start += sliceBytes) {
        const slice = piece.subarray(start, start + sliceBytes);
        freeAt = Math.max(freeAt, performance.now() - slackMs) + (slice.length * 1000) / bytesPerSecond;
        if (freeAt > performance.now()) await sleep(freeAt - performance.now());
        request.write(slice);
      }
    }
    request.end();
  };
}

/**
 * How many bytes may be on their way at once. The window closes when passes are slow: first passes shrink, then fewer
 * are in flight, and below one fragment the timeout grows instead. So every link gets some pass through.
 */
export class Window {
  readonly passFragments: number;
  readonly #queue = new PQueue();
  readonly #fragmentSize: number;
  readonly #maxBytes: number;
  readonly #maxInFlight: number;
  #bytes = 0;

  constructor({ pass, fragmentSize, bytesPerSecond, protocol }: WatcherOptions) {
    const passBytes = pass
      ? Math.min(pass * fragmentSize, limits.bodyBytes / 2)
      : Math.max(limits.passBytes, fragmentSize);
    this.passFragments = pass ?? limits.page;
    this.#fragmentSize = fragmentSize;
    this.#maxInFlight = protocol === 'hex' ? 1 : limits.passesInFlight;
    this.#maxBytes = Math.min(passBytes * this.#maxInFlight, (bytesPerSecond ?? Number.POSITIVE_INFINITY) * 2);
    // It opens within a few quick passes, and a slow link is spared a timeout.
    this.#resize(pass ? this.#maxBytes : passBytes);
  }

  #resize(bytes: number): void {
    this.#bytes = Math.min(Math.max(bytes, this.#fragmentSize / 64), this.#maxBytes);
    this.#queue.concurrency = Math.min(Math.max(Math.floor(this.#bytes / this.#fragmentSize), 1), this.#maxInFlight);
  }

  get passBytes(): number {
    return Math.max(this.#bytes / this.#maxInFlight, this.#fragmentSize);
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
  async time<T>(bytes: number, request: (timeoutMs: number) => Promise<T>): Promise<T> {
    const before = this.#bytes;
    // A small request is quick on any link.
    const telling = bytes >= this.passBytes / 4;
    const startedAt = performance.now();
    try {
      const result = await request(limits.requestMs * Math.max(this.#fragmentSize / before, 1));
      const share = (performance.now() - startedAt) / limits.requestMs;
      if (share > 1 / 4 && before > this.#fragmentSize) this.#resize(Math.min(this.#bytes, before / 2));
      if (share < 1 / 16 && telling) this.#resize(Math.max(this.#bytes, before * 2));
      return result;
    } catch (error) {
      if (hasCode(error, 'timeout')) this.#resize(Math.min(this.#bytes, before / 4));
      throw error;
    }
  }
}
