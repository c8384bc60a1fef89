import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { DropmeshClient, DropmeshError } from '../../client/index.ts';
import { badLink, cutAfter, stallAfter } from '../cli/support.ts';
import { sha256 } from '../support/files.ts';
import { stall, useNodes } from '../support/in-process.ts';
import { Sample } from '../support/sample.ts';

const [a] = useNodes('a');
const clientOf = ({ url }, options) => new DropmeshClient({ url, ...options });
const names = { producer: 'p1', filename: 'a+b &c=%20#?/ä' };

async function codeOf(call) {
  const error = await call.then(
    () => undefined,
    (error) => error,
  );
  expect(error).toBeInstanceOf(DropmeshError);
  return error.code;
}

test('a file makes its way through every route', async () => {
  const client = clientOf({ url: `${a.url}/` });
  const file = await client.put('0123456789', { ...names, mtime: new Date(-1500) });
  expect(file).toMatchObject({ ...names, size: 10, mtime: '1969-12-31T23:59:58.500Z' });
  expect(await client.file(file.id.toUpperCase())).toEqual(file);
  expect(await client.list({ ...names, since: new Date(0) })).toEqual({ files: [file], next: null, behind: null });
  expect(await text(await client.content(file.id))).toBe('0123456789');
  expect(await text(await client.content(file.id, { start: 2, end: 4 }))).toBe('234');
  expect(await codeOf(client.content(file.id, { start: 10 }))).toBe('bad_range');
  expect(await client.stats({ interval: '1h' })).toMatchObject([{ count: 1 }]);
  expect(await client.status()).toMatchObject({ name: 'a', producers: [{ name: 'p1' }] });

  const { next } = await client.changes();
  expect(await client.delete(file.id)).toEqual({ confirmed: true });
  expect((await client.changes({ after: next })).changes).toMatchObject([{ id: file.id, type: 'deleted' }]);
  expect(await codeOf(client.content(file.id))).toBe('deleted');
  expect(await codeOf(client.file('../status'))).toBe('bad_request');
});

test('files() goes through every page', async () => {
  await a.store(Sample.many(1000, { sizes: [1] }));
  await a.store(new Sample());
  const ids = await Readable.from(clientOf(a).files())
    .map(({ id }) => id)
    .toArray();
  expect([ids.length, new Set(ids).size]).toEqual([1001, 1001]);
});

test('a stream that is short, long or fails after its last byte is never stored', async () => {
  const put = (body, size) => codeOf(clientOf(a).put(body, { ...names, size }));
  const chunks = () => Readable.from([Buffer.from('ab'), Buffer.from('cd')]);
  async function* failsLate() {
    yield* chunks();
    throw new Error('the disk has gone');
  }
  expect(await put(chunks())).toBe('bad_request');
  for (const size of [0, 2, 5]) expect(await put(chunks(), size)).toBe('source_changed');
  expect(await put(failsLate(), 4)).toBe('source_stuck');
  expect(await a.files()).toEqual([]);
});

test('a refusal arrives while the body is still being sent', async () => {
  await a.configure({ access: { token: 'secret' } });
  const endless = Readable.from(
    (function* () {
      for (;;) yield Buffer.alloc(65536);
    })(),
  );
  expect(await codeOf(clientOf(a).put(endless, { ...names, size: 2 ** 40 }))).toBe('unauthorized');
  expect(await clientOf(a, { token: 'secret' }).put('', names)).toMatchObject({ size: 0, sha256: sha256('') });
});

test('a download that is cut or stalls fails, and never ends short', async () => {
  const { id } = await clientOf(a).put(randomBytes(500_000), names);
  const read = async (spoil, options) => buffer(await clientOf(await badLink(a, spoil), options).content(id));
  expect(await codeOf(read(cutAfter(1000)))).toBe('incomplete');
  expect(await codeOf(read(stallAfter(1000), { timeoutMs: 200 }))).toBe('timeout');
});

test('a call ends with the reason of its signal', async () => {
  const [stalled, controller] = [stall(a), new AbortController()];
  const call = clientOf(a).status({ signal: controller.signal });
  await stalled.reached;
  controller.abort(new Error('enough'));
  await expect(call).rejects.toThrow(/^enough$/);
  stalled.release();
});
