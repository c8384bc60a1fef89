import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join, resolve } from 'node:path';
import { beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { sha256 } from '../support/files.ts';
import { freshDatabase } from '../support/mesh.ts';
import { flipStoredBit, withMongo } from '../support/mongod.ts';
import { reservePort } from '../support/ports.ts';
import { until } from '../support/wait.ts';
import { Consumer } from './consumer.ts';
import { expectMainJob } from './main-job.ts';

const consumer = new Consumer();
const inside = (...names) => join(consumer.folder, ...names);
const evaluate = (code) => consumer.run(process.execPath, ['--input-type=module', '--eval', code]);

beforeAll(async () => consumer.install(await consumer.packed()));

test('installed alone, the package does the main job', () => expectMainJob(consumer));

test('these names are exported, and none may ever go', async () => {
  const namesOf = async (entry) => (await evaluate(`console.log(...Object.keys(await import('${entry}')))`)).trim();
  expect(await namesOf('dropmesh')).toBe('DropmeshClient DropmeshError defineService defineTask');
  expect(await namesOf('dropmesh/functions')).toBe(
    'createAudit createConsole createEvents createFiles createHealth createIngest createKeys createLocks createMembers createMetrics createOpenApi createSearch createServices createStatus createSyncReceive createSyncTick createTaskTick createTasks openNode',
  );
});

test.each([
  [{}, 'set token, or noAuth'],
  [{ token: 't', nodelete: true }, 'nodelete is not an option'],
  [{ token: 't', readTokens: ['t'] }, 'tokens must differ'],
  [{ token: 't', mongo: 'http://127.0.0.1' }, 'mongo is not a valid MongoDB URI'],
  [{ token: 't', blobs: 'https://127.0.0.1/bucket' }, 'must be mongo, a folder or s3://BUCKET/PREFIX'],
  [{ token: 't', coldAfterMs: 1000 }, 'coldAfterMs needs coldBlobs'],
  [{ token: 't', blobKey: 'blob.key' }, '64 hex digits'],
])('openNode refuses %j', async (options, message) => {
  const all = JSON.stringify({ name: 'a', mongo: inject('mongoUri'), ...options });
  const code = `import { DropmeshError } from 'dropmesh'; import { openNode } from 'dropmesh/functions';
    await openNode(${all}).then((node) => node.close(), (e) => console.log(e instanceof DropmeshError && e.message));`;
  expect(await evaluate(code)).toContain(message);
});

describe("in someone else's Hono app", () => {
  beforeAll(async () => {
    const { devDependencies: ranges } = JSON.parse(readFileSync('package.json', 'utf8'));
    await consumer.install(...['hono', '@hono/node-server', '@types/node'].map((name) => `${name}@${ranges[name]}`));
    consumer.copyExample('library.md', 'server.mjs');
    consumer.copyExample('library.md', 'client.mjs');
    for (const name of ['host.mjs', 'types.mts']) cpSync(`tests/library/consumer/${name}`, inside(name));
  });

  async function serve(script, more = {}) {
    const PORT = String(await reservePort());
    const url = `http://127.0.0.1:${PORT}`;
    const env = { PORT, MONGO_URL: freshDatabase(inject('mongoUri')), DROPMESH_TOKEN: 's3cret', ...more };
    const server = consumer.start(process.execPath, [script], env);
    await until('the app answers', async () => (await fetch(`${url}/mesh/health`)).ok);
    const run = (command, ...args) => consumer.run(command, args, { ...env, DROPMESH_URL: `${url}/mesh` });
    return { server, url, run, mongo: env.MONGO_URL };
  }

  async function expectRoundTrip({ run }) {
    writeFileSync(inside('large.bin'), randomBytes(5_000_000));
    await run(consumer.program, 'put', 'large.bin');
    await run(consumer.program, 'get', 'large.bin', '--out', 'copy.bin', '--force');
    expect(sha256(readFileSync(inside('copy.bin')))).toBe(sha256(readFileSync(inside('large.bin'))));
  }

  test("the manual's server and client work", async () => {
    const host = await serve('server.mjs');
    expect(await (await fetch(host.url)).text()).toBe('My own app');
    expect(await (await fetch(`${host.url}/mesh/files`)).json()).toMatchObject({ error: { code: 'unauthorized' } });
    expect(await host.run(process.execPath, 'client.mjs')).toBe('hello\nnotes/hello.txt 5\n');
    await expectRoundTrip(host);
    expect(await host.server.stop()).toBe(0);
    expect(JSON.parse(host.server.output)).toMatchObject({ msg: 'refused GET /mesh/files: a token is required' });
  });

  test('every function works behind the usual middleware', async () => {
    const host = await serve('host.mjs');
    await expectRoundTrip(host);
    await host.run(
      consumer.program,
      'watch',
      'back',
      '--once',
      '--keep',
      '--settle=0s',
      '--name=p1',
      `--nodes=${host.url}/mesh`,
    );
    for (const path of ['', '/status', '/metrics', '/openapi.json'])
      expect((await fetch(`${host.url}/mesh${path}`)).status, path).toBe(200);
    expect(await (await fetch(`${host.url}/mesh/sync-tick`, { method: 'POST' })).json()).toMatchObject({ ran: true });
    expect(host.server.output).toBe('');
  });

  test('it encrypts into a folder, and has the client for a bucket', async () => {
    const refusing = createServer((_, response) =>
      response.writeHead(403).end('<Error><Code>AccessDenied</Code></Error>'),
    );
    await once(refusing.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void refusing.close());
    const options = { blobs: inside('blobs'), coldBlobs: 's3://cold', blobKey: randomBytes(32).toString('hex') };
    const host = await serve('host.mjs', {
      MORE_OPTIONS: JSON.stringify(options),
      AWS_ENDPOINT_URL: `http://127.0.0.1:${refusing.address().port}`,
      ...{ AWS_ACCESS_KEY_ID: 'key', AWS_SECRET_ACCESS_KEY: 'secret', AWS_EC2_METADATA_DISABLED: 'true' },
    });
    await expectRoundTrip(host);
    const places = await until('the bucket has answered', async () => {
      const { places } = await (await fetch(`${host.url}/mesh/status`)).json();
      return places[1].error.includes('AccessDenied') && places;
    });
    expect(places).toMatchObject([{ target: options.blobs, encrypted: true, error: null }, { role: 'cold' }]);
  });

  test('a download that meets damage never ends cleanly', async () => {
    const { url, mongo } = await serve('host.mjs');
    const upload = { method: 'POST', body: randomBytes(6_000_000) };
    const { id } = await (await fetch(`${url}/mesh/files?producer=p1&filename=a`, upload)).json();
    await withMongo(mongo, (db) => flipStoredBit(db, id, 5));
    const response = await fetch(`${url}/mesh/files/${id}/content`);
    expect(response.status).toBe(200);
    await expect(response.arrayBuffer()).rejects.toThrow('terminated');
  });

  test('the declarations fit the examples, and refuse wrong calls', async () => {
    const options = '--noEmit --strict --allowJs --checkJs --module nodenext --types node --skipLibCheck false';
    const files = ['types.mts', 'host.mjs', 'server.mjs', 'client.mjs'];
    expect(await consumer.run(resolve('node_modules/.bin/tsc'), [...options.split(' '), ...files])).toBe('');
  });
});
