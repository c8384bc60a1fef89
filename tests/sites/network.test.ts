import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer as createPlainServer } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { KiB, MiB } from '../../shared/base/limits.ts';
import { Timetable } from '../../shared/base/timetable.ts';
import { check } from '../../shared/base/values.ts';
import { Client } from '../../shared/http/client/client.ts';
import { postRun } from '../../shared/http/client/close-run.ts';
import { proxyFor } from '../../shared/http/client/proxy.ts';
import { Pool } from '../../shared/http/client/transport.ts';
import { encodeBatch } from '../../shared/protocol/batch.ts';
import { run, workFolder } from '../cli/support.ts';
import { receiver, sendTo } from '../shared/events/support.ts';
import { writeCertificate } from '../support/certificate.ts';
import { dropFile, sha256, sourcesIn } from '../support/files.ts';
import { refusal, tickUntil, useNodes } from '../support/in-process.ts';
import { dropmesh, runDropmesh } from '../support/process.ts';
import { forwardProxy, limitingProxy } from '../support/proxy.ts';
import { Sample } from '../support/sample.ts';
import { until } from '../support/wait.ts';

const [a, b] = useNodes('a', 'b');

async function closing(starting) {
  const server = await starting;
  onTestFinished(server.close);
  return server;
}

const watchOnce = (folder, url, flags = [], env = {}) =>
  runDropmesh(['watch', folder, '--name=p1', `--nodes=${url}`, '--once', '--settle=0s', '--hold=0s', ...flags], {
    env,
  });

/** A name that only the test's proxy knows. */
const named = (url) => url.replace('127.0.0.1', 'mesh.test');

test.each([413, 'a cut'])(
  'behind proxies that answer a body over 1 MiB with %s, every file gets its copies',
  async (refusal) => {
    const [front, between] = await Promise.all([a, b].map(({ url }) => closing(limitingProxy(url, MiB, refusal))));
    await a.configure({ peers: [{ name: 'b', url: between.url }] });
    const folder = workFolder();
    const files = { one: randomBytes(MiB), large: randomBytes(5 * MiB) };
    for (let i = 0; i < 20; i++) files[`small-${i}`] = randomBytes(60_000);
    for (const [name, bytes] of Object.entries(files)) dropFile(folder, name, bytes);
    const watcher = dropmesh([
      'watch',
      folder,
      '--name=p1',
      `--nodes=${front.url}`,
      '--settle=0s',
      '--hold=0s',
    ]).start();
    onTestFinished(() => watcher.kill());
    await until('the folder is empty', () => sourcesIn(folder).length === 0);
    files.put = randomBytes(3 * MiB);
    expect(await run(front, ['put', dropFile(workFolder(), 'put', files.put), '--retries=9'])).toMatchObject({
      code: 0,
    });
    const stored = await b.files();
    expect(stored.map(({ filename }) => filename).sort()).toEqual(Object.keys(files).sort());
    for (const { id, filename } of stored) expect((await b.contentAlone(id)).equals(files[filename])).toBe(true);
    expect(Math.min(front.refused, between.refused)).toBeGreaterThan(0);
  },
);

test("a run's list passes such a proxy too, and no segment stays behind", async () => {
  const front = await closing(limitingProxy(a.url, 100 * KiB));
  const file = new Sample({ filename: 'r/DONE' });
  await a.store(file, 2);
  const folders = Array.from({ length: 5000 }, (_, i) => ({ folder: `an-empty-folder-${i}` }));
  const entry = { path: 'DONE', timestamp: file.head.timestamp, size: 100, sha256: file.sha256 };
  expect(await postRun(new Client(), front.url, { producer: 'p1', name: 'r' }, [entry, ...folders])).toMatchObject({
    state: 'complete',
  });
  expect([front.refused > 0, await a.db.collection('segments').countDocuments()]).toEqual([true, 0]);
});

test('a link between nodes that is too slow for one fragment within the timeout still carries it', async () => {
  const slow = await closing(limitingProxy(b.url, 300 * KiB, 'silence'));
  await a.configure({
    peers: [{ name: 'b', url: slow.url }],
    peerSettings: { b: { timeoutMs: 1500 } },
    log: pino({ level: 'silent' }),
  });
  const file = new Sample({ sizes: [MiB] });
  await a.store(file);
  await tickUntil([a], async () => expect((await b.contentAlone(file.id)).equals(file.bytes)).toBe(true));
  expect(slow.refused).toBeGreaterThan(0);
});

test('segments may overlap, but a body with a gap is refused, and so is a bad header', async () => {
  const file = new Sample({ sizes: [1000] });
  const body = Buffer.concat(encodeBatch([file.whole()]));
  const send = (start, end, header = `${sha256(body)} ${start} ${body.length}`) =>
    a.post('/ingest?copies=1', body.subarray(start, end), { 'dropmesh-segment': header });
  expect((await send(0, 300)).status).toBe(202);
  expect(await refusal(send(600))).toEqual([503, 'busy']);
  for (const header of ['', 'x 0 1', `${sha256(body)} 0 10`, `${sha256(body)} 0 ${2 ** 40}`])
    expect(await refusal(send(0, 300, header))).toEqual([400, 'bad_request']);
  await send(200, 700);
  expect((await send(700)).status).toBe(200);
  expect((await a.content(file.id)).equals(file.bytes)).toBe(true);
});

test('the watcher and the commands go through the proxy of the environment, but never to loopback', async () => {
  await a.configure({ access: { anyHost: true } });
  const proxy = await closing(forwardProxy('me:p@ss'));
  const [folder, root] = [workFolder(), workFolder()];
  const [cert, key] = ['cert', 'key'].map((name) => join(root, name));
  writeCertificate(cert, key);
  const tls = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (near) => {
    const far = connect(new URL(a.url).port, '127.0.0.1');
    near
      .on('error', () => far.destroy())
      .pipe(far)
      .pipe(near);
  });
  await once(tls.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void tls.close());
  const setting = proxy.url.replace('//', '//me:p%40ss@');
  const env = { http_proxy: setting, https_proxy: setting, no_proxy: 'other.test', NODE_EXTRA_CA_CERTS: cert };

  dropFile(folder, 'x', 'its text');
  expect(await watchOnce(folder, named(a.url), [], env)).toMatchObject({ code: 0 });
  expect(await run({ url: `https://mesh.test:${tls.address().port}` }, ['get', 'x', '-o', '-'], { env })).toMatchObject(
    { out: 'its text' },
  );
  expect([...new Set(proxy.seen.splice(0))]).toEqual(['mesh.test', 'CONNECT mesh.test']);
  for (const url of [a.url, a.url.replace('127.0.0.1', 'localhost')])
    expect((await run({ url }, ['ls'], { env })).code).toBe(0);
  expect(proxy.seen).toEqual([]);
  const failure = async (http_proxy) =>
    (await run({ url: named(a.url) }, ['ls'], { env: { http_proxy, no_proxy: 'other.test' } })).err;
  expect(await failure(proxy.url)).toContain('the proxy wants a user and a password');
  expect(await failure('socks5://me:secret@127.0.0.1:1')).toMatch(/^(?!.*secret).*HTTP_PROXY must read like/);
});

test('a proxy that never answers a CONNECT is a timeout', async () => {
  const sockets = [];
  const silent = createPlainServer((socket) => sockets.push(socket.on('error', () => undefined)));
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => [silent.close(), ...sockets.map((socket) => socket.destroy())]);
  const env = { https_proxy: `127.0.0.1:${silent.address().port}`, no_proxy: 'other.test' };
  const { code, err } = await run({ url: 'https://mesh.test' }, ['ls', '--timeout=300ms'], { env });
  expect([code > 0, err]).toEqual([true, expect.stringContaining('https://mesh.test was silent for 0.3 s')]);
});

test('put behind such a proxy stores a name that has a later version already', async () => {
  const front = await closing(limitingProxy(a.url, MiB));
  await a.store(new Sample({ producer: 'p1', filename: 'f', timestamp: Date.now() + 3_600_000 }), 2);
  const { code, err } = await run(front, ['put', dropFile(workFolder(), 'f', randomBytes(2 * MiB)), '--producer=p1']);
  expect([code, err, (await a.files()).length]).toEqual([0, err, 2]);
});

test('webhooks go through it, and peers only when asked', async () => {
  const [proxy, hook] = [await closing(forwardProxy()), await receiver()];
  vi.stubEnv('http_proxy', proxy.url).stubEnv('no_proxy', 'other.test');
  onTestFinished(() => vi.unstubAllEnvs());
  await b.configure({ access: { anyHost: true } });
  // Not loopback by its spelling, and yet on this machine.
  const peers = [{ name: 'b', url: b.url.replace('127.0.0.1', '[::ffff:127.0.0.1]') }];
  await sendTo([a], [named(hook.url)], { peers });
  await a.store(new Sample({ filename: 'x' }), 2);
  await a.taskTick();
  expect([hook.heard(), proxy.seen.splice(0)]).toEqual([['index x'], ['mesh.test']]);
  await a.configure({ peers: [{ name: 'b', url: named(b.url) }], peerSettings: { b: { proxy: true } } });
  await a.store(new Sample(), 2);
  expect(proxy.seen).toContain('mesh.test');
});

test.each([
  ['a.example.org', 'example.org', false],
  ['a.example.org', ' x, .EXAMPLE.org. ', false],
  ['a.example.org', '"x;*.example.org"', false],
  ['notexample.org', 'example.org', true],
  ['a:7400', 'a:7400', false],
  ['a:7400', 'a:80', true],
  ['a', 'http://a/', false],
  ['a', '*', false],
  ['10.1.2.3', '10.0.0.0/8', false],
  ['11.1.2.3', '10.0.0.0/8,1.2.3', true],
  ['10.1.2.3', '10.*', false],
  ['[fd00::1]:7400', 'fd00::/8', false],
  ['[fd00::1]:7400', '[fd00::1]:7400', false],
  ['[::1]', '', false],
])('%s with NO_PROXY=%j goes through the proxy: %s', (host, NO_PROXY, isProxied) => {
  expect(proxyFor(`http://${host}/`, { HTTP_PROXY: 'proxy:3128', NO_PROXY })?.href).toBe(
    isProxied ? 'http://proxy:3128/' : undefined,
  );
});

/** Fails if `work` moves 256 KiB sooner than 256 KiB a second allow. */
async function isPaced(work) {
  const startedAt = performance.now();
  await work();
  expect(performance.now() - startedAt).toBeGreaterThan(900);
}

test('watch, put and get keep to a timetable', async () => {
  const [folder, bytes] = [workFolder(), randomBytes(512 * KiB)];
  const within = async (command) => {
    const startedAt = performance.now();
    expect(await command).toMatchObject({ code: 0 });
    expect(performance.now() - startedAt).toBeGreaterThan(1900);
  };
  const flag = '--bandwidth=00:00,256KiB';
  dropFile(folder, 'x', bytes);
  await Promise.all([
    within(watchOnce(folder, a.url, [flag])),
    within(run(a, ['put', dropFile(workFolder(), 'y', bytes), flag])),
  ]);
  await within(run(a, ['get', 'y', '-o', folder, '--bandwidth=off:256KiB']));
  expect(readFileSync(join(folder, 'y')).equals(bytes)).toBe(true);
});

test("a peer's bandwidth holds for what it is sent and for what it fetches, and no wait for it counts as a timeout", async () => {
  await a.configure({ peerSettings: { b: { bandwidth: check(Timetable, '256KiB:off') } } });
  const [file, other] = Sample.many(2, { sizes: [256 * KiB] });
  await isPaced(() => a.store(file, 2));
  await a.store(other);
  await isPaced(async () => expect((await b.content(other.id)).equals(other.bytes)).toBe(true));
  // Sending takes 8 s. The timeout is shorter, yet leaves a busy machine time to store the file.
  const client = new Client(undefined, new Pool({ bandwidth: check(Timetable, '32KiB') }));
  const { files } = await client.postBatch(b.url, '/ingest', [new Sample({ sizes: [256 * KiB] }).whole()], {
    query: { copies: 1 },
    timeoutMs: 7000,
  });
  expect(files[0].state).toBe('complete');
});
