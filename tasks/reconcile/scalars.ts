import { isIP } from 'node:net';
import { isLosslessNumber } from 'lossless-json';
import * as v from 'valibot';

/** How the values of one CQL type pass between a row and a document. */
export interface Scalar {
  mapping: object;
  /** The CQL that selects a column as text, from which nothing is lost. */
  select(column: string): string;
  toDocument(text: string): unknown;
  /** Checks a document's value, and gives it as INSERT JSON takes it. */
  toRow: v.GenericSchema<unknown, string>;
}

const keyword = { type: 'keyword', ignore_above: 256 };

const asJson = (column: string): string => `toJson(${column})`;

/** The index reads 7 and "7" alike. A number keeps the digits that it was written with. */
function spelled(rule: string, fits: (text: string) => boolean): v.GenericSchema<unknown, string> {
  return v.pipe(
    v.unknown(),
    v.transform((value) => (isLosslessNumber(value) || typeof value !== 'object' ? String(value) : '')),
    v.check(fits, rule),
  );
}

function plain(mapping: object, toRow: Scalar['toRow']): Scalar {
  return { mapping, select: asJson, toDocument: JSON.parse, toRow };
}

function shaped(pattern: RegExp, what: string): Scalar {
  return plain({ type: 'keyword' }, v.pipe(v.string(`must be ${what}`), v.regex(pattern, `must be ${what}`)));
}

function whole(type: string, bits: number): Scalar {
  const end = 2n ** BigInt(bits - 1);
  const fits = (text: string): boolean => /^-?\d+$/.test(text) && BigInt(text) >= -end && BigInt(text) < end;
  return plain({ type }, spelled(`must be a whole number from ${-end} to ${end - 1n}`, fits));
}

/** A number that a double cannot hold. The index compares the nearest double, and the document keeps every digit. */
function exact(rule: string, pattern: RegExp): Scalar {
  const toRow = spelled(rule, (text) => pattern.test(text));
  const mapping = { type: 'double', ignore_malformed: true, fields: { keyword } };
  return { ...plain(mapping, toRow), toDocument: String };
}

const numeral = /^-?\d+(\.\d+)?(e[+-]?\d{1,9})?$/i;

/** JSON has no NaN, no infinities and, for most readers, no negative zero, so those are strings. */
function floating(type: string, round: (value: number) => number): Scalar {
  const special = /^(NaN|-?Infinity|-0\.0)$/;
  const fits = (text: string): boolean =>
    special.test(text) || (numeral.test(text) && Number.isFinite(round(Number(text))));
  return {
    mapping: { type, ignore_malformed: true },
    select: (column) => `CAST(${column} AS text)`,
    toDocument: (text) => (special.test(text) ? text : Number(text)),
    toRow: spelled(`must be a number that a ${type} holds`, fits),
  };
}

function dayExists(text: string): boolean {
  const day = /^([+-]\d{6}|\d{4})-\d\d-\d\d/.exec(text)?.[0];
  return day !== undefined && Boolean(new Date(`${day}T00:00Z`).toJSON()?.startsWith(day));
}

/** As the index reads a date: epoch milliseconds, or ISO 8601, which without an offset is in UTC. */
function epochMsOf(text: string): string {
  if (/^-?\d{1,18}$/.test(text)) return text;
  const [, day, time = 'T00:00', zone = 'Z'] = /^([+-]?[\d-]+)(T[\d:.]+)?(Z|[+-]\d\d:?\d\d)?$/.exec(text) ?? [];
  return String(dayExists(text) ? Date.parse(`${day}${time}${zone}`) : Number.NaN);
}

const Text = v.pipe(
  v.string('must be a string'),
  v.check((text) => text.isWellFormed(), 'must be valid Unicode'),
);

function textThat(rule: string, fits: (text: string) => boolean): Scalar['toRow'] {
  return v.pipe(Text, v.check(fits, rule));
}

const isDay = (text: string): boolean =>
  /^[+-]\d{4,7}-\d\d-\d\d$/.test(text) || (text.length === 10 && dayExists(text));
const words = { type: 'text', fields: { keyword } };
const date = { type: 'date', ignore_malformed: true };
const uuid = (version: string): RegExp =>
  new RegExp(`^[\\da-f]{8}-[\\da-f]{4}-${version}[\\da-f]{3}-[\\da-f]{4}-[\\da-f]{12}$`, 'i');

export const uuidPattern = uuid('[\\da-f]');

export const timestamp: Scalar = {
  mapping: date,
  select: (column) => asJson(`toUnixTimestamp(${column})`),
  toDocument: (text) => new Date(Number(text)).toJSON() ?? text,
  toRow: v.pipe(
    spelled('must be a date in ISO 8601, or epoch milliseconds', (text) => epochMsOf(text) !== 'NaN'),
    v.transform(epochMsOf),
  ),
};

/** By the name in Cassandra's schema. Numbers that a double cannot hold are strings in a document. */
export const scalars = new Map<string, Scalar>(
  Object.entries({
    text: plain(words, Text),
    ascii: plain(words, v.pipe(Text, v.regex(/^\p{ASCII}*$/u, 'must be ASCII'))),
    boolean: plain(
      { type: 'boolean' },
      spelled('must be true or false', (text) => /^(true|false)$/.test(text)),
    ),
    tinyint: whole('byte', 8),
    smallint: whole('short', 16),
    int: whole('integer', 32),
    bigint: { ...whole('long', 64), toDocument: String },
    varint: exact('must be a whole number', /^-?\d+$/),
    decimal: exact('must be a number', numeral),
    float: floating('float', Math.fround),
    double: floating('double', Number),
    uuid: shaped(uuidPattern, 'a UUID'),
    timeuuid: shaped(uuid('1'), 'a UUID of version 1'),
    timestamp,
    date: plain(date, textThat('must be a day such as 2026-01-31', isDay)),
    time: shaped(/^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?$/, 'a time such as 13:30:00.000'),
    duration: {
      ...shaped(/^-?((\d+(y|mo|w|d|h|m|s|ms|us|µs|ns))+|P[\dYMWDTHS:-]+)$/i, 'a duration such as 1h30m'),
      // Cassandra writes no time at all as no text, and cannot read that.
      toDocument: (text: string) => JSON.parse(text) || '0s',
    },
    // Cassandra would look up anything else as a host name.
    inet: plain(
      { type: 'ip', ignore_malformed: true },
      textThat('must be an IP address', (text) => isIP(text) !== 0),
    ),
    blob: {
      mapping: { type: 'binary' },
      select: asJson,
      toDocument: (text: string) => Buffer.from(text.slice('"0x'.length, -1), 'hex').toString('base64'),
      toRow: v.pipe(
        textThat('must be Base64', (text) => Buffer.from(text, 'base64').toString('base64') === text),
        v.transform((text) => `0x${Buffer.from(text, 'base64').toString('hex')}`),
      ),
    },
  }),
);
