import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { HealthProbe } from '../../../shared/http/client/health-probe.ts';

beforeEach(() => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
afterEach(() => vi.useRealTimers());

const answeringAfter = (ms) => new HealthProbe(() => new Promise((resolve) => setTimeout(resolve, ms)));

/** How many seconds into a request of a minute its node is given up, if it is. */
async function givenUpAfter(probe, url = 'a') {
  const startedAt = performance.now();
  const seconds = [];
  const unwatch = probe.watch(url, () => {
    seconds.push((performance.now() - startedAt) / 1000);
    unwatch();
  });
  await vi.advanceTimersByTimeAsync(60_000);
  unwatch();
  return seconds[0];
}

test('a node that never answers is given up as quickly each time', async () => {
  const probe = new HealthProbe(() => new Promise(() => undefined));
  expect([await givenUpAfter(probe), await givenUpAfter(probe)]).toEqual([7, 7]);
});

test('a node that refuses new connections may finish its request', async () => {
  expect(await givenUpAfter(new HealthProbe(() => Promise.reject(new Error('refused'))))).toBeUndefined();
});

test('on a link with a long queue the second try gets through, and that patience is for one node, for a while', async () => {
  const probe = answeringAfter(8000);
  expect([await givenUpAfter(probe), await givenUpAfter(probe)]).toEqual([7, undefined]);
  expect(await givenUpAfter(probe, 'b')).toBe(7);
  await vi.advanceTimersByTimeAsync(11 * 60_000);
  expect(await givenUpAfter(probe)).toBe(7);
});

test('a watch that has ended leaves no timer', async () => {
  await givenUpAfter(answeringAfter(900));
  await vi.advanceTimersByTimeAsync(900);
  expect(vi.getTimerCount()).toBe(0);
});
