import { expect, test } from 'vitest';
import { useNodes } from '../support/in-process.ts';
import { envelope, Sample } from '../support/sample.ts';

const [a] = useNodes('a');
const noon = Date.UTC(2026, 0, 31, 12);
const upload = (query) => a.post(`/files?producer=p1&filename=f&${query}`, 'x', { 'content-length': '1' });
const messageOf = async (request) => (await (await request).json()).error?.message;

/** As they stand in a URL. */
const spellings = [
  noon,
  '2026-01-31T12:00:00.000Z',
  '2026-01-31t12:00z',
  '2026-01-31T13:00:00%2B01:00',
  '2026-01-31T13:00:00+01:00',
  '2026-01-31T17:30+0530',
  '2026-01-31T07:00-05',
  '2026-01-31T13:00:00,000000000+01:00',
  '2026-01-31%2013:00:00.000000000%20+0100',
  '2026-01-31+12:00:00+UTC',
  '%202026-01-31T12:00Z%0D%0A',
];

test('each spelling of a moment names the same file and the same mtime', async () => {
  for (const text of spellings) expect((await upload(`timestamp=${text}&mtime=${text}`)).status, text).toBe(201);
  const iso = new Date(noon).toISOString();
  expect(await a.files()).toMatchObject([{ timestamp: iso, mtime: iso }]);
});

test('each spelling of a moment cuts /files and /stats at the same place', async () => {
  const [before, at] = Sample.many(2);
  await a.store([before, at]);
  await a.db.collection('files').updateOne({ _id: before.id }, { $set: { at: new Date(noon - 1) } });
  await a.db.collection('files').updateOne({ _id: at.id }, { $set: { at: new Date(noon) } });
  // Far ahead, since MongoDB would remove old counts.
  await a.db.collection('stats').updateMany({}, { $set: { at: new Date('2226-01-31T12:00Z') } });
  for (const text of [...spellings, '20260131120000']) {
    expect((await a.json(`/files?since=${text}`)).files, text).toMatchObject([{ id: at.id }]);
    const ahead = text === noon ? Date.UTC(2226, 0, 31, 12) : text.replace('2026', '2226');
    expect(await a.json(`/stats?from=${ahead}&to=${ahead}`), text).toMatchObject([{ count: 2 }]);
  }
  expect((await a.json('/files?since=2026-01-31')).files).toHaveLength(2);
  expect((await a.json('/files?since=2026-02-01')).files).toHaveLength(0);
});

test('a moment that would take a guess is refused with its cause', async () => {
  const causes = {
    '2026-01-31T12:00': 'with a time zone',
    '2026-01-31+12:00': 'with a time zone',
    '2026-02-30T12:00Z': 'that exist',
    '2026-01-31T12:60Z': 'that exist',
    [noon / 1000]: 'looks like epoch seconds',
    '01/02/2026': 'ISO 8601 with an offset',
  };
  for (const [text, cause] of Object.entries(causes)) {
    expect(await messageOf(a.request(`/files?since=${text}`))).toMatch(new RegExp(`^since .*${cause}`));
    expect(await messageOf(upload(`mtime=${text}`))).toMatch(new RegExp(`^mtime .*${cause}`));
  }
});

test('an mtime may be before 1970, and a timestamp may not', async () => {
  for (const text of ['-1000', '1969-12-31T23:59:59Z']) {
    expect((await (await upload(`mtime=${text}`)).json()).mtime).toBe('1969-12-31T23:59:59.000Z');
    expect(await messageOf(upload(`timestamp=${text}`))).toBe('timestamp must be in 1970 or later');
  }
});

test('a JSON fragment with a BOM and CRLF is the same fragment, also in a hex envelope', async () => {
  const file = new Sample({ sizes: [9, 9], filename: 'Größe.txt', bare: true });
  const saved = (index) => `\ufeff${JSON.stringify(JSON.parse(file.json(index)), null, 2)}\n`.replaceAll('\n', '\r\n');
  await a.post('/ingest', saved(1));
  const { body, checksum } = envelope(saved(2));
  await a.post(`/api/consumer/fragment/${checksum}`, body);
  expect(await a.content(file.id)).toEqual(file.bytes);
});

test('JSON that is not UTF-8, empty or broken is refused with its cause', async () => {
  const json = new Sample({ filename: 'Größe.txt' }).json(1);
  for (const body of [Buffer.from(`\ufeff${json}`, 'utf16le'), Buffer.from(json, 'latin1')])
    expect(await messageOf(a.post('/ingest', body))).toMatch(/not UTF-8/);
  expect(await messageOf(a.post('/ingest', ''))).toMatch(/empty/);
  expect(await messageOf(a.post('/ingest', json.slice(0, -1)))).toMatch(/not valid JSON/);
});
