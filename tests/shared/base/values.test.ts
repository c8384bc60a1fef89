import { describe, expect, test } from 'vitest';
import { check, digits, duration, queryDate, size, timestamp } from '../../../shared/base/values.ts';

const noon = Date.UTC(2026, 0, 31, 12);

describe.each([
  ['a count', digits(1, 99), { 7: 7, '007': 7 }, ['', '0', '100', '-1', '1.0', '1e1', ' 7', '0x7', null, true]],
  [
    'a duration',
    duration(),
    { 0: 0, '500ms': 500, '1.5s': 1500, '2m': 120_000, '7d': 604_800_000 },
    ['5', '-1s', '1M', '1,5s'],
  ],
  [
    'a size',
    size(),
    { 512: 512, '64KiB': 65_536, '1.5 MiB': 1_572_864, '2gib': 2 ** 31 },
    ['1MB', '1K', '1.5', '-1', ''],
  ],
  [
    "a file's timestamp",
    timestamp,
    {
      [noon]: noon,
      '2026-01-31T12:00Z': noon,
      '2026-01-31T12:00:00.000999Z': noon,
      '2026-01-31T13:30:00+01:30': noon,
      '2026-01-31T07:00:00.000-0500': noon,
      '2026-01-31T14:00:00+02': noon,
      '2026-01-31 12:00:00.000+00:00': noon,
    },
    ['2026-01-31', '2026-01-31T12:00:00', '2026-02-30T12:00Z', '2026-01-31T25:00Z', '01/02/2026', '', -1, 1.5],
  ],
  [
    'a date in a query',
    queryDate,
    {
      0: 0,
      [noon]: noon,
      20260131120000: noon,
      '2026-01-31': Date.UTC(2026, 0, 31),
      '2026-01-31T13:00:00 01:00': noon,
    },
    [String(noon / 1000), '20260131', '202601311200', '20260231120000', '2026-01-31 12:00', '2026-01-31T12:00'],
  ],
])('%s', (_name, schema, readings, refused) => {
  test('is read in each of its spellings', () => {
    expect(Object.keys(readings).map((text) => check(schema, text))).toEqual(Object.values(readings));
  });

  test('is refused where it would take a guess', () => {
    for (const input of refused) expect(() => check(schema, input), String(input)).toThrow(/must be/);
  });
});
