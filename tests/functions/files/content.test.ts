import { parse } from 'content-disposition';
import fc from 'fast-check';
import request from 'supertest';
import { describe, expect, test } from 'vitest';
import { useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';

const [a, b] = useNodes('a', 'b');
const get = (file, headers = {}) => request(a.server).get(`/files/${file.id}/content`).set(headers);

test('content comes as an attachment, and HEAD has the same headers', async () => {
  const file = new Sample({ filename: 'site/page.html', sizes: [10, 10, 5] });
  await a.store(file);
  const headers = {
    etag: `"${file.sha256}"`,
    'content-length': '25',
    'content-type': 'application/octet-stream',
    'content-disposition': expect.stringMatching(/^attachment; filename="?page.html"?$/),
    'x-content-type-options': 'nosniff',
    'accept-ranges': 'bytes',
  };
  expect(await get(file)).toMatchObject({ status: 200, headers, body: file.bytes });
  expect(await request(a.server).head(`/files/${file.id}/content`)).toMatchObject({ status: 200, headers });
});

test('If-None-Match and If-Range go by the ETag', async () => {
  const file = new Sample();
  await a.store(file);
  const etag = `"${file.sha256}"`;
  expect((await get(file, { 'if-none-match': `"other", W/${etag}` })).status).toBe(304);
  expect((await get(file, { 'if-none-match': '"other"' })).status).toBe(200);
  expect((await get(file, { range: 'bytes=0-1', 'if-range': etag })).status).toBe(206);
  expect(await get(file, { range: 'bytes=0-1', 'if-range': '"other"' })).toMatchObject({
    status: 200,
    body: file.bytes,
  });
});

test('a Range outside the file gets 416; several ranges, or a malformed one, get the whole file', async () => {
  const file = new Sample({ sizes: [10, 10] });
  await a.store(file);
  for (const range of ['bytes=20-', 'bytes=-0', 'bytes=99999999999999999999-']) {
    expect(await get(file, { range })).toMatchObject({
      status: 416,
      headers: { 'content-range': 'bytes */20' },
      body: { error: { code: 'bad_range' } },
    });
  }
  for (const range of ['bytes=0-1,5-6', 'lines=1-2', 'bytes=x']) {
    expect(await get(file, { range })).toMatchObject({ status: 200, body: file.bytes });
  }
});

test('a filename never becomes a path or a header of its own', async () => {
  const savedAs = {
    'café.txt': 'café.txt',
    '写真 😀.jpg': '写真 😀.jpg',
    'say "hi"; 100%25.txt': 'say "hi"; 100%25.txt',
    'a\r\nset-cookie: x=1': 'a\r\nset-cookie: x=1',
    '../../outside': 'outside',
    '..\\..\\outside': 'outside',
    ['語'.repeat(1365)]: expect.stringMatching(/^語+$/),
  };
  const files = Object.keys(savedAs).map((filename) => new Sample({ filename }));
  await a.store(files);
  for (const file of files) {
    const { status, headers } = await get(file);
    expect([status, headers['set-cookie']]).toEqual([200, undefined]);
    expect(headers['content-disposition']).toMatch(/^[ -~]{1,3000}$/);
    expect(parse(headers['content-disposition']).parameters.filename).toEqual(savedAs[file.head.filename]);
  }
});

test('a file of many runs reads whole, from here and through a peer', async () => {
  const file = new Sample({ sizes: [...Array(5).fill(2 ** 20), 1] });
  await b.store(file);
  for (const node of [a, b]) expect(await node.contentHash(file.id)).toBe(file.sha256);
});

describe('any Range of any file equals that slice', () => {
  const size = fc.integer({ min: 0, max: 12 });
  const layouts = {
    uniform: fc.tuple(size, fc.nat(20), size).map(([stride, count, last]) => [...Array(count).fill(stride), last]),
    uneven: fc.array(size, { minLength: 1, maxLength: 20 }),
  };

  test.each(Object.entries(layouts))('with %s fragments, here and through a peer', async (_name, layout) => {
    const ranges = fc.array(fc.tuple(fc.nat(), fc.nat(40), fc.nat(2)), { minLength: 4, maxLength: 4 });
    const property = fc.asyncProperty(layout, fc.boolean(), ranges, async (sizes, remote, picks) => {
      const file = new Sample({ sizes, bare: true });
      const { length } = file.bytes;
      fc.pre(length > 0);
      await (remote ? b : a).store(file);
      const read = async ([place, span, form]) => {
        const from = place % length;
        const [range, start, end] = [
          [`${from}-${from + span}`, from, Math.min(from + span + 1, length)],
          [`${from}-`, from, length],
          [`-${span + 1}`, Math.max(length - span - 1, 0), length],
        ][form];
        const response = await a.request(`/files/${file.id}/content`, { headers: { range: `bytes=${range}` } });
        expect([response.status, response.headers.get('content-range')]).toEqual([
          206,
          `bytes ${start}-${end - 1}/${length}`,
        ]);
        expect(Buffer.from(await response.arrayBuffer())).toEqual(file.bytes.subarray(start, end));
      };
      await Promise.all(picks.map(read));
    });
    await fc.assert(property, { seed: 1, numRuns: 20 });
  });
});
