import { expect, test } from 'vitest';
import { DropmeshError } from '../../../shared/base/errors.ts';
import { limits, MiB } from '../../../shared/base/limits.ts';
import { Window } from '../../../watcher/send/window.ts';

/** Lets one request time out, and returns the timeout that it was given. */
async function timeOut(window) {
  let given = 0;
  const request = async (timeoutMs) => {
    given = timeoutMs;
    throw new DropmeshError('timeout', 'too slow');
  };
  await expect(window.time(window.passBytes, request)).rejects.toThrow('too slow');
  return given;
}

test('timeouts shrink a pass to one fragment and then lengthen the timeout; quick, full passes undo both', async () => {
  const window = new Window({ fragmentSize: MiB, protocol: 'batch' });
  expect(window.passBytes).toBe(2 * MiB);
  expect(await timeOut(window)).toBe(limits.requestMs);
  expect(window.passBytes).toBe(MiB);
  await timeOut(window);
  expect(await timeOut(window)).toBe(2 * limits.requestMs);

  for (let i = 0; i < 10; i++) await window.time(100, async () => undefined);
  expect(window.passBytes).toBe(MiB);
  for (let i = 0; i < 10; i++) await window.time(window.passBytes, async () => undefined);
  expect(window.passBytes).toBe(limits.passBytes);
  expect(await timeOut(window)).toBe(limits.requestMs);
});
