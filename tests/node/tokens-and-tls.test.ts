import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { writeCertificate } from '../support/certificate.ts';
import { dropFile, sourcesIn } from '../support/files.ts';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { reservePort } from '../support/ports.ts';
import { runDropmesh } from '../support/process.ts';
import { until } from '../support/wait.ts';

const mesh = new Mesh();
const [cert, key] = [join(mesh.root, 'cert.pem'), join(mesh.root, 'key.pem')];
const ports = [await reservePort(), await reservePort()];
const urls = ports.map((port) => `https://127.0.0.1:${port}`);
const tokens = { full: 'full-s3cret', ingest: 'ingest-s3cret', read: 'read-s3cret' };
const trust = { NODE_EXTRA_CA_CERTS: cert };

function run(env, args) {
  mesh.env = { DROPMESH_LOG_LEVEL: 'debug', ...env };
  return mesh.run(args);
}

function read(url, token) {
  const options = { ca: readFileSync(cert), headers: token ? { authorization: `Bearer ${token}` } : {} };
  return new Promise((resolve, reject) => {
    get(url, options, async (reply) => resolve({ status: reply.statusCode, body: await text(reply) })).on(
      'error',
      reject,
    );
  });
}

function watchFile(name, env) {
  const folder = mesh.folder();
  dropFile(folder, 'scan.txt', `from ${name}`);
  const watcher = run(env, ['watch', folder, '--name', name, '--nodes', urls[0], '--settle=0s', '--hold=0s']);
  return { folder, watcher };
}

beforeAll(async () => {
  writeCertificate(cert, key);
  const env = {
    ...trust,
    DROPMESH_TOKEN: tokens.full,
    DROPMESH_INGEST_TOKENS: `p1:${tokens.ingest}`,
    DROPMESH_READ_TOKENS: tokens.read,
  };
  const nodes = ['a', 'b'].map((name, i) =>
    run(env, [
      ...['node', '--name', name, '--port', ports[i], '--mongo', freshDatabase(inject('mongoUri')), '--min-free=0'],
      ...['--peers', `a=${urls[0]},b=${urls[1]}`, '--tls-cert', cert, '--tls-key', key],
    ]),
  );
  await Promise.all(nodes.map((node) => node.says(/listening on https:/)));
});
afterAll(() => mesh.close());

test('a watcher with an ingest token gets its receipt from nodes that speak TLS to it and to each other', async () => {
  const { folder, watcher } = watchFile('p1', { ...trust, DROPMESH_TOKEN: tokens.ingest });
  await until('the source is gone', () => sourcesIn(folder).length === 0);
  const [{ id }] = JSON.parse((await read(`${urls[1]}/files`, tokens.read)).body).files;
  expect(await read(`${urls[1]}/files/${id}/content`, tokens.read)).toEqual({ status: 200, body: 'from p1' });
  await until('the watcher has reported', async () => {
    return JSON.parse((await read(`${urls[0]}/status`, tokens.read)).body).producers.length === 1;
  });
  expect(await watcher.stop()).toBe(0);
});

test('reading needs a token that may read, and /health needs none', async () => {
  const statusOf = async (path, token) => (await read(urls[0] + path, token)).status;
  const callers = [undefined, 'wrong-s3cret', tokens.ingest, tokens.read, tokens.full];
  expect(await Promise.all(callers.map((token) => statusOf('/files', token)))).toEqual([401, 401, 403, 200, 200]);
  expect(await statusOf('/health')).toBe(200);
});

test.each([
  ["another producer's token", 'p2', { ...trust, DROPMESH_TOKEN: tokens.ingest }, /may not act as that producer/],
  ['no trust in the certificate', 'p1', { DROPMESH_TOKEN: tokens.ingest }, /self.signed certificate/],
])('a watcher with %s says so, and keeps its source', async (_, name, env, message) => {
  const { folder, watcher } = watchFile(name, env);
  await watcher.says(message);
  await watcher.stop();
  expect(sourcesIn(folder)).toEqual(['scan.txt']);
});

test('the scheduler ticks with the full token, and says so if it has another', async () => {
  const tick = (token) => run({ ...trust, DROPMESH_TOKEN: token }, ['tick', '--nodes', urls[0]]);
  const [full, wrong] = [tick(tokens.full), tick('wrong-s3cret')];
  await Promise.all([full.says(/"ran":true/), wrong.says(/the token is not valid/)]);
});

test('a key that does not fit stops the start with one line', async () => {
  const flags = ['--mongo', freshDatabase(inject('mongoUri')), '--port', await reservePort()];
  const result = await runDropmesh(['node', '--name=a', ...flags, '--tls-cert', cert, '--tls-key', cert]);
  expect(result).toEqual({ code: 1, output: expect.stringMatching(/^dropmesh: cannot use --tls-cert.*\n$/) });
});

test('no process has logged a token, even at the debug level', () => {
  const output = mesh.processes.map((process) => process.output).join('');
  expect(output).toContain('"level":20');
  expect(output).not.toContain('s3cret');
});
