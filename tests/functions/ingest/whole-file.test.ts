import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test, vi } from 'vitest';
import { limits, MiB } from '../../../shared/base/limits.ts';
import { sha256 } from '../../support/files.ts';
import { refusal, useNodes } from '../../support/in-process.ts';
import { openUpload } from '../../support/requests.ts';
import { until } from '../../support/wait.ts';

const [a, b, c] = useNodes('a', 'b', 'c');
const key = 'producer=p1&filename=f&timestamp=1700000000000';
const large = randomBytes(5 * MiB + 7);
const producerRoom = limits.inFlightBytes - limits.peerReserveBytes;

function post(body, query = key, { node = a, headers } = {}) {
  return fetch(`${node.url}/files?${query}`, { method: 'POST', body, headers });
}

function shorten(limit, value) {
  const usual = limits[limit];
  limits[limit] = value;
  onTestFinished(() => {
    limits[limit] = usual;
  });
}

/** Sends all of `large` but its end, and waits until the first pass has reached a peer. */
async function begin() {
  const upload = openUpload(`${a.url}/files?${key}`, { 'content-length': large.length });
  upload.write(large.subarray(0, -7));
  await until('a pass is on two stores', async () => (await b.db.collection('fragments').countDocuments()) === 4);
  return upload;
}

function roomIsFree() {
  const free = a.context.budget.take(producerRoom, false);
  if (free) a.context.budget.give(producerRoom);
  return free;
}

test.each([0, 1, MiB, large.length])('a file of %i bytes is on a majority when it gets its 201', async (size) => {
  const bytes = large.subarray(0, size);
  const response = await post(bytes, 'producer=p1&filename=d%2F%C3%A4+%26.txt&mtime=2020-01-01T01:00:00+01:00');
  const file = await response.json();
  expect(response.status).toBe(201);
  expect(file).toEqual(await a.info(file.id));
  expect(file).toMatchObject({ filename: 'd/ä &.txt', size, sha256: sha256(bytes), heldBy: ['a', 'b'] });
  expect(file.mtime).toBe('2020-01-01T00:00:00.000Z');
  expect(sha256(await b.contentAlone(file.id))).toBe(sha256(bytes));
  expect(roomIsFree()).toBe(true);
});

test('every write can be repeated: other bytes get 409, and a deleted file 410', async () => {
  const { id } = await (await post('one')).json();
  expect(await (await post('one', key, { node: c })).json()).toMatchObject({ id, state: 'complete' });
  expect(await refusal(post('two'))).toEqual([409, 'conflict']);
  expect(await refusal(post(large))).toEqual([409, 'conflict']);
  expect(String(await a.content(id))).toBe('one');
  await a.delete(id);
  expect(await refusal(post('one'))).toEqual([410, 'deleted']);
  expect(roomIsFree()).toBe(true);
});

test('without a timestamp, uploads of one name in one millisecond are separate files', async () => {
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now());
  onTestFinished(() => clock.mockRestore());
  await Promise.all(['x', 'y'].map((body) => post(body, 'producer=p1&filename=f')));
  expect(await a.files()).toHaveLength(2);
});

test('of rivals that arrive together, only those with the stored bytes get a 201', async () => {
  const bodies = ['x', 'y', 'x', 'y'];
  const [, ...replies] = await Promise.all([post('z', 'producer=p1&filename=g'), ...bodies.map((body) => post(body))]);
  const [{ id }] = await a.files({ filename: 'f' });
  const stored = String(await b.contentAlone(id));
  expect(replies.map(({ status }) => status)).toEqual(bodies.map((body) => (body === stored ? 201 : 409)));
});

test('there is no 201 without the copies', async () => {
  b.down = c.down = true;
  expect(await refusal(post('one'))).toEqual([503, 'short_of_copies']);
  expect((await post('one', `${key}&copies=1`)).status).toBe(201);
});

test('a peer that stands in halfway gets the whole file before the 201', async () => {
  const upload = await begin();
  b.down = true;
  upload.end(large.subarray(-7));
  const { status, body } = await upload.reply;
  expect(status).toBe(201);
  expect(sha256(await c.contentAlone(JSON.parse(body).id))).toBe(sha256(large));
});

test('a cut body completes nothing and frees its room, and a repeat finishes the file', async () => {
  (await begin()).destroy();
  await until('the room is given back', roomIsFree);
  expect(await a.files()).toEqual([]);
  expect(await (await post(large)).json()).toMatchObject({ state: 'complete', sha256: sha256(large) });
});

test('a stalled body gets 408', async () => {
  shorten('bodyIdleMs', 100);
  const upload = openUpload(`${a.url}/files?${key}`, { 'content-length': 10 });
  upload.write('12345');
  expect(await upload.reply).toMatchObject({ status: 408, body: expect.stringContaining('stopped arriving') });
  expect(await a.files()).toEqual([]);
});

test('a file larger than the room that is left goes through, and with no room it gets 503', async () => {
  a.context.budget.take(producerRoom - 2 * MiB, false);
  expect((await post(large, `${key}&copies=1`)).status).toBe(201);
  a.context.budget.take(2 * MiB, false);
  shorten('roomWaitMs', 0);
  expect(await refusal(post(large.subarray(0, MiB / 8)))).toEqual([503, 'busy']);
});

test('bad requests are refused by name, and store nothing', async () => {
  const messageOf = async (request) => (await (await request).json()).error.message;
  expect(await messageOf(post('x', 'producer=p1'))).toBe('filename is missing');
  expect(await messageOf(post('x', `${key}&mtime=yesterday`))).toMatch(/^mtime must be ISO 8601/);
  expect(await messageOf(post('x', `${key}&copies=0`))).toMatch(/^copies must be/);
  expect(await messageOf(post(new FormData()))).toMatch(/not a form/);
  expect((await openUpload(`${a.url}/files?${key}`).end('chunked').reply).status).toBe(411);
  expect((await openUpload(`${a.url}/files?${key}`, { 'content-length': 2 ** 50 }).reply).status).toBe(413);
  expect(await a.db.collection('files').countDocuments()).toBe(0);
});

test('a token sends only as its own producer', async () => {
  await a.configure({ access: { token: 'full', ingestTokens: [{ producer: 'p1', secret: 's' }], readTokens: ['r'] } });
  const as = (token, query) => post('x', `${query}&copies=1`, { headers: { authorization: `Bearer ${token}` } });
  expect(await refusal(post('x'))).toEqual([401, 'unauthorized']);
  expect(await refusal(as('r', key))).toEqual([403, 'forbidden']);
  expect(await refusal(as('s', 'producer=p2&filename=f'))).toEqual([403, 'forbidden']);
  expect((await as('s', key)).status).toBe(201);
});
