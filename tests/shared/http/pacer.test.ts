import { randomBytes } from 'node:crypto';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { KiB, MiB } from '../../../shared/base/limits.ts';
import { createPacer } from '../../../watcher/send/pacer.ts';

test('requests share one rate, which no moment exceeds by more than a timer is late, and arrive unchanged', async () => {
  const [rate, pacer, startedAt] = [MiB, createPacer(MiB), performance.now()];
  let [bytes, mostAhead] = [0, 0];
  const send = async (pieces) => {
    const request = new PassThrough();
    const received = buffer(request);
    const counting = {
      write(slice) {
        bytes += slice.length;
        mostAhead = Math.max(mostAhead, bytes - (rate * (performance.now() - startedAt)) / 1000);
        request.write(slice);
      },
      end: () => request.end(),
    };
    await pacer(pieces, counting);
    expect((await received).equals(Buffer.concat(pieces))).toBe(true);
  };
  await Promise.all([1, 2, 3].map(() => send([randomBytes(100), randomBytes(150 * KiB)])));
  expect(mostAhead).toBeLessThan(rate / 10);
});
