import { setTimeout as sleep } from 'node:timers/promises';
import { KiB } from '../../shared/base/limits.ts';
import type { Pacer } from '../../shared/http/client/transport.ts';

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
