import bytes from 'bytes';
import ms from 'ms';
import * as v from 'valibot';
import { DropmeshError, type ErrorCode } from './errors.ts';

/** Checks outside data. The message names the place and the rule, and never repeats the data. */
export function check<S extends v.GenericSchema>(
  schema: S,
  input: unknown,
  code: ErrorCode = 'bad_request',
): v.InferOutput<S> {
  const result = v.safeParse(schema, input, { abortEarly: true, message: ruleOf });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw new DropmeshError(code, `${v.getDotPath(issue) ?? 'the value'} ${issue.message}`);
}

function ruleOf(issue: v.BaseIssue<unknown>): string {
  if (issue.input === undefined) return 'is missing';
  return issue.expected ? `must be ${issue.expected}` : `must be a valid ${issue.type.replaceAll('_', ' ')}`;
}

export function integer(min: number, max: number): v.GenericSchema<number> {
  const rule = `must be a whole number from ${min} to ${max}`;
  return v.pipe(
    v.number(rule),
    v.check((n) => Number.isInteger(n) && n >= min && n <= max, rule),
  );
}

/** A whole number, given as one or as a string of digits. */
export function digits(min: number, max: number): v.GenericSchema<unknown, number> {
  return v.pipe(
    v.unknown(),
    v.transform((input) => (typeof input === 'string' && /^\d+$/.test(input) ? Number(input) : input)),
    integer(min, max) as v.GenericSchema<unknown, number>,
  );
}

export function duration(minMs = 0, maxMs = Number.MAX_SAFE_INTEGER): v.GenericSchema<string, number> {
  return v.pipe(
    v.string(),
    v.regex(/^(0|\d+(\.\d+)? ?(ms|s|m|h|d|w|y))$/, 'must be a duration such as 500ms, 2s or 7d'),
    v.transform((text) => Math.round(ms(text as ms.StringValue))),
    v.minValue(minMs, `must be at least ${ms(minMs)}`),
    v.maxValue(maxMs, `must be at most ${ms(maxMs)}`),
  );
}

export function size(min = 0, max = Number.MAX_SAFE_INTEGER): v.GenericSchema<string, number> {
  return v.pipe(
    v.string(),
    v.regex(/^(\d+ ?B?|\d+(\.\d+)? ?[KMGT]iB)$/i, 'must be a size such as 512, 64KiB or 1MiB'),
    v.transform((text) => bytes.parse(text.replace(/i/i, '')) ?? Number.NaN),
    v.minValue(min, `must be at least ${formatSize(min)}`),
    v.maxValue(max, `must be at most ${formatSize(max)}`),
  );
}

export function formatSize(count: number): string {
  return (bytes.format(count, { decimalPlaces: 1, unitSeparator: ' ' }) ?? '').replace(/([KMGTP])B/, '$1iB');
}

const latestMs = 253_402_300_799_999; // the end of the year 9999

export const epochMs = integer(0, latestMs);

function parseIso(text: string): number {
  const day = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)$/.exec(text)?.[1];
  // Date.parse would turn 30 February into 2 March.
  return day && new Date(day).toJSON()?.startsWith(day)
    ? Date.parse(text.replace(' ', 'T').replace(/[+-]\d\d$/, '$&:00'))
    : Number.NaN;
}

function moment(rule: string, parse: (text: string) => number): v.GenericSchema<unknown, number> {
  return v.pipe(
    v.union([v.string(), v.number()], rule),
    v.transform((input) => (typeof input === 'number' ? input : parse(input))),
    v.check((time) => v.is(epochMs, time), rule),
  );
}

/** A moment that names a file, so nothing is left to a time zone. */
export const timestamp = moment('must be ISO 8601 with an offset, or epoch milliseconds', (text) =>
  /^\d+$/.test(text) ? Number(text) : parseIso(text),
);

/** A moment in a query, which may also be a UTC day or UTC yyyyMMddHHmmss. */
export const queryDate = moment(
  'must be a day (2026-01-31), ISO 8601 with an offset, yyyyMMddHHmmss or epoch milliseconds (13 digits)',
  (text) => {
    // Fewer digits are epoch seconds or a compact day, which as milliseconds would quietly mean the 1970s.
    if (/^(0|\d{13})$/.test(text)) return Number(text);
    return parseIso(
      text
        .replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$/, '$1-$2-$3T$4:$5:$6Z')
        .replace(/^\d{4}-\d\d-\d\d$/, '$&T00:00Z')
        // An unescaped plus sign reaches us as a space.
        .replace(/ (\d\d(:?\d\d)?)$/, '+$1'),
    );
  },
);
