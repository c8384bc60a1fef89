import { randomBytes } from 'node:crypto';
import { statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { MiB } from '../../shared/base/limits.ts';
import { secretOf, secure } from '../access/support.ts';
import { runJson, workFolder } from '../cli/support.ts';
import { sha256 } from '../support/files.ts';
import { useNodes } from '../support/in-process.ts';
import { Relay } from '../support/relay.ts';
import { until } from '../support/wait.ts';
import { clientOf } from './support.ts';

const [a, b] = useNodes('a', 'b');
const bytes = randomBytes(13 * MiB + 5);
let path: string;
beforeEach(() => {
  path = join(workFolder(), 'large');
  writeFileSync(path, bytes);
});
const put = async (node, options?) => (await runJson(node, ['put', path, '--producer', 'p1'], options)).json;

/** Leaves the first 8 MiB of the file, as a put that was killed does. */
async function interrupt() {
  const stop = new AbortController();
  async function* body() {
    yield bytes.subarray(0, 9 * MiB);
    await until('two batches are stored', async () => (await b.db.collection('fragments').countDocuments()) === 8);
    stop.abort();
  }
  await expect(
    clientOf(a).put(body(), { producer: 'p1', filename: 'large', size: bytes.length, signal: stop.signal }),
  ).rejects.toThrow();
  return (await a.files({ state: 'receiving' }))[0];
}

test('an interrupted file goes on where it stopped, on any node', async () => {
  const { id } = await interrupt();
  const relay = await Relay.start(b.url);
  let sent = 0;
  relay.intercept = ({ body }, forward) => {
    sent += body.length;
    return forward();
  };
  expect(await put(relay).finally(() => relay.close())).toMatchObject([{ id, sent: 'rest', sha256: sha256(bytes) }]);
  expect(Math.floor(sent / MiB)).toBe(5);
  expect(await a.contentAlone(id).then(sha256)).toBe(sha256(bytes));
  expect(await a.files({ state: 'receiving' })).toEqual([]);
});

test('one that has changed since is a new file', async () => {
  const { id } = await interrupt();
  const changed = Buffer.concat([Buffer.from([bytes[0] ^ 1]), bytes.subarray(1)]);
  writeFileSync(path, changed);
  const [file] = await put(a);
  expect([file.id === id, file.sent, await a.contentHash(file.id)]).toEqual([false, 'all', sha256(changed)]);
});

test('unchanged means the same hash, and a receipt for it now', async () => {
  const [{ id }] = await put(a);
  await b.empty();
  expect(await put(b)).toMatchObject([{ id, sent: 'none' }]);
  expect(await b.contentAlone(id).then(sha256)).toBe(sha256(bytes));

  const { mtime } = statSync(path);
  writeFileSync(path, Buffer.concat([bytes.subarray(0, -1), Buffer.from([bytes.at(-1) ^ 1])]));
  utimesSync(path, mtime, mtime);
  const [second] = await put(a);
  await clientOf(a).delete(second.id);
  expect([second, ...(await put(a))]).toMatchObject([{ sent: 'all' }, { sent: 'all' }]);
});

test('a key that may only send needs no more for it', async () => {
  await secure([a, b]);
  const env = { DROPMESH_TOKEN: await secretOf(a, 'site', ['send'], { producers: ['p1'] }) };
  expect([...(await put(a, { env })), ...(await put(a, { env }))]).toMatchObject([{ sent: 'all' }, { sent: 'none' }]);
});

test("a file is stored anew when some node's --retain has used up part of its term", async () => {
  writeFileSync(path, 'small');
  await b.configure({ retainMs: 3_600_000 });
  const [first] = await put(a);
  expect(await put(a)).toMatchObject([{ id: first.id, sent: 'none' }]);
  const storedAt = new Date(Date.now() - 600_000);
  for (const { db } of [a, b]) await db.collection('files').updateMany({}, { $set: { storedAt } });
  expect(await put(a)).toMatchObject([{ id: expect.not.stringMatching(first.id), sent: 'all' }]);
});
