import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test, vi } from 'vitest';
import { KiB, MiB } from '../../../shared/base/limits.ts';
import { ratesAt, Timetable } from '../../../shared/base/timetable.ts';
import { check } from '../../../shared/base/values.ts';
import { pacersOf } from '../../../shared/http/client/pacer.ts';

test('transfers share one rate, which no moment exceeds by more than a timer is late, and arrive unchanged', async () => {
  const [timetable, startedAt] = [check(Timetable, '1MiB'), performance.now()];
  let [bytes, mostAhead] = [0, 0];
  const send = async (pieces) => {
    const slices = [];
    for await (const slice of pacersOf(timetable).up.pace(pieces)) {
      bytes += slice.length;
      mostAhead = Math.max(mostAhead, bytes - (MiB * (performance.now() - startedAt)) / 1000);
      slices.push(slice);
    }
    expect(Buffer.concat(slices).equals(Buffer.concat(pieces))).toBe(true);
  };
  await Promise.all([1, 2, 3].map(() => send([randomBytes(100), randomBytes(150 * KiB)])));
  expect(mostAhead).toBeLessThan(MiB / 10);
});

test('a transfer that is under way follows the timetable', async () => {
  vi.useFakeTimers({ toFake: ['Date'], now: new Date('2026-01-05T18:59') });
  onTestFinished(() => vi.useRealTimers());
  const slices = pacersOf(check(Timetable, '08:00,20KiB 19:00,off')).up.pace([Buffer.alloc(MiB)]);
  expect((await slices.next()).value.length).toBe(KiB);
  vi.setSystemTime(new Date('2026-01-05T19:00'));
  expect((await slices.next()).value.length).toBe(MiB - KiB);
});

// 5 January 2026 is a Monday.
test.each([
  ['2048', '05T12:00', 2 * KiB],
  ['1.5 MiB', '05T12:00', 1.5 * MiB],
  ['10M:512k', '05T12:00', 10 * MiB, 512 * KiB],
  ['10:20M', '05T12:00'],
  ['OFF', '05T12:00', Infinity],
  ['08:00,512KiB 19:00,off', '05T08:00', 512 * KiB],
  ['08:00,512KiB 19:00,off', '05T07:59', Infinity],
  ['19:00,off; 8:00, 512 KiB\n', '04T18:59', 512 * KiB],
  ['08:00,512', '05T07:00', 512 * KiB],
  ['Mon-08:00,1M:off Friday-19:00,off', '07T23:00', MiB, Infinity],
  ['Mon-08:00,1M sat-00:00,2M', '04T23:00', 2 * MiB],
  ['Sun-08:00,off 08:00,1M 19:00,2M', '04T12:00', Infinity],
])('%j on %s', (text, time, up, down = up) => {
  const read = () => ratesAt(check(Timetable, text), new Date(`2026-01-${time}`));
  if (up) expect(read()).toMatchObject({ up, down });
  else expect(read).toThrow('at least 1 KiB');
});

test.each([
  ['', 'such as 512KiB'],
  ['10Mbit', 'in bytes a second'],
  ['10MB', 'such as 512KiB'],
  ['08:00,0', 'for no limit, write off'],
  ['1,5MiB', 'or a timetable such as'],
  ['08:00 1M', 'or a timetable such as'],
  ['Mon-Fri-08:00,1M', 'or a timetable such as'],
  ['24:00,1M', 'from 00:00 to 23:59'],
  ['Mo-08:00,1M', 'weekdays such as Mon'],
])('%j is refused', (text, cause) => expect(() => check(Timetable, text)).toThrow(cause));
