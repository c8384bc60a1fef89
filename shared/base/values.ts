import bytes from 'bytes';
import ms from 'ms';
import * as v from 'valibot';
import { DropmeshError, type ErrorCode } from './errors.ts';

/** Checks outside data. The message names the place and the rule, and never repeats the data. */
export function check<S extends v.GenericSchema>(
  schema: S,
  input: unknown,
  code: ErrorCode = 'bad_request',
  /** Where the input stands in a larger whole. */
  place?: string,
): v.InferOutput<S> {
  const result = v.safeParse(schema, input, { abortEarly: true, message: ruleOf });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw new DropmeshError(
    code,
    `${[place, v.getDotPath(issue)].filter(Boolean).join('.') || 'the value'} ${issue.message}`,
  );
}

function ruleOf(issue: v.BaseIssue<unknown>): string {
  if (issue.input === undefined) return 'is missing';
  return issue.expected ? `must be ${issue.expected}` : `must be a valid ${issue.type.replaceAll('_', ' ')}`;
}

/** Settings that a person wrote. A misspelt key must not pass in silence. */
export function section<E extends v.ObjectEntries>(
  entries: E,
): v.StrictObjectSchema<E, v.ErrorMessage<v.StrictObjectIssue>> {
  return v.strictObject(entries, ({ expected }) => {
    if (expected === 'Object') return 'must be an object';
    return expected === 'never' ? 'is not an option' : 'is missing';
  });
}

/** The console shows the text beside a task's parameter. */
export function described<S extends v.GenericSchema>(
  schema: S,
  text: string,
): v.SchemaWithPipe<readonly [S, v.DescriptionAction<v.InferOutput<S>, string>]> {
  return v.pipe(schema, v.description<v.InferOutput<S>, string>(text));
}

export function integer(min: number, max: number): v.GenericSchema<number> {
  const rule = `must be a whole number from ${min} to ${max}`;
  return v.pipe(v.number(rule), v.integer(rule), v.minValue(min, rule), v.maxValue(max, rule));
}

/** A whole number, given as one or as a string of digits. */
export function digits(min: number, max: number): v.GenericSchema<unknown, number> {
  return v.pipe(
    v.unknown(),
    // For the API description, which cannot see past a transformation.
    v.metadata({ type: ['integer', 'string'], minimum: min, maximum: max, pattern: '^\\d+$' }),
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

// The sign of the offset may be a space, which is what a plus becomes in a URL unless it is escaped.
const isoPattern = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?)(?: ?(Z|UTC|[+ -]\d\d(?::?\d\d)?))?$/i;

/** Epoch milliseconds, or what is wrong with the text, or NaN if it is nothing like a date. */
type Parsed = number | string;

function parseIso(text: string): Parsed {
  const [, day, time, zone] = isoPattern.exec(text) ?? [];
  if (!day || !time) return Number.NaN;
  if (!zone) return 'must be given with a time zone: add Z for UTC, or an offset such as +01:00';
  const offset = /\d/.test(zone) ? zone.replace(' ', '+').replace(/^.\d\d$/, '$&:00') : 'Z';
  const parsed = Date.parse(`${day}T${time.replace(',', '.')}${offset}`);
  // Date.parse would turn 30 February into 2 March.
  return !Number.isNaN(parsed) && new Date(day).toJSON()?.startsWith(day)
    ? parsed
    : 'must be a date and time that exist';
}

function moment(forms: string, parse: (text: string) => Parsed, earliestMs = 0): v.GenericSchema<unknown, number> {
  const rule = `must be ${forms}`;
  const range = integer(earliestMs, latestMs);
  return v.pipe(
    v.union([v.string(), v.number()], rule),
    v.description(`Either ${forms}.`),
    v.rawTransform(({ dataset: { value }, addIssue, NEVER }) => {
      const parsed = typeof value === 'number' ? value : parse(value.trim());
      if (v.is(range, parsed)) return parsed;
      if (typeof parsed === 'string') addIssue({ message: parsed });
      else addIssue({ message: parsed < earliestMs ? 'must be in 1970 or later' : rule });
      return NEVER;
    }),
  );
}

const exactForms = 'ISO 8601 with an offset, or epoch milliseconds';

function parseExact(text: string): Parsed {
  return /^-?\d+$/.test(text) ? Number(text) : parseIso(text);
}

/** Ten digits are what `date +%s` prints. As milliseconds they would quietly mean early 1970. */
function parseTyped(text: string): Parsed {
  return /^\d{10}$/.test(text) ? 'must be in milliseconds, and looks like epoch seconds: add 000' : parseExact(text);
}

/** A moment that names a file, so nothing is left to a time zone. */
export const timestamp = moment(exactForms, parseExact);

/** The same, where a person or a shell script writes it. */
export const queryTimestamp = moment(exactForms, parseTyped);

/** A file's modification time, which may be before 1970. */
export const queryMtime = moment(exactForms, parseTyped, -8.64e15);

/** A moment in a query or a flag, which may also be a UTC day or UTC yyyyMMddHHmmss. */
export const queryDate = moment(
  'a day (2026-01-31), ISO 8601 with an offset, yyyyMMddHHmmss or epoch milliseconds (13 digits)',
  (text) => {
    // Other lengths, such as a compact day, are not taken for milliseconds.
    if (/^(0|\d{10}|\d{13})$/.test(text)) return parseTyped(text);
    return parseIso(
      text
        .replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$/, '$1-$2-$3T$4:$5:$6Z')
        .replace(/^\d{4}-\d\d-\d\d$/, '$&T00:00Z'),
    );
  },
);
