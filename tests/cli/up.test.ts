import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { Api } from '../support/api.ts';
import { dropFile, sha256, sourcesIn, tempFolder } from '../support/files.ts';
import { NodeProcess } from '../support/mesh.ts';
import { Mongod } from '../support/mongod.ts';
import { reservePort } from '../support/ports.ts';
import { dropmesh, type Process } from '../support/process.ts';
import { until } from '../support/wait.ts';

const root = tempFolder();
const [dir, drop] = [join(root, 'data'), join(root, 'drop')];
const port = await reservePort(3);
const s3Port = await reservePort(3);
const token = 'up-s3cret';
const nodes = [0, 1, 2].map((i) => new Api(`http://127.0.0.1:${port + i}`, { token }));
const started = new Set();
let up: Process;

/** Undefined for a process that has ended. */
function describeProcess(pid) {
  try {
    const [, state, parent] = /.*\) (\S) (\d+)/s.exec(readFileSync(`/proc/${pid}/stat`, 'utf8'));
    const line = readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ').trim();
    return state === 'Z' ? undefined : { pid, parent: Number(parent), line };
  } catch (error) {
    if (error.code === 'ENOENT' || error.code === 'ESRCH') return undefined;
    throw error;
  }
}

function processes() {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  return pids.flatMap((pid) => describeProcess(pid) ?? []);
}

function children() {
  const found = processes().filter(({ parent }) => parent === up.child.pid);
  for (const { pid } of found) started.add(pid);
  return found;
}

const survivors = () => processes().filter(({ pid }) => started.has(pid));

function startUp(flags = [], env = {}) {
  const args = ['up', '--port', port, '--settle=0s', '--hold=0s', '--every=200ms', '--min-free=0', ...flags];
  // In a process group of its own, as a shell would start it.
  up = dropmesh(args, { cwd: root, detached: true, env }).start();
  return up;
}

async function runUp(count, env) {
  await startUp(['--node-count', count, '--token', token, '--s3-port', s3Port], env).says(/watching/);
  expect(children()).toHaveLength(2 * count + 2);
}

async function expectStored(filename, on) {
  for (const node of on) {
    const file = await until(`${node.url} lists ${filename}`, async () => (await node.files({ filename }))[0]);
    expect(String(await node.content(file.id))).toBe(`text of ${filename}`);
  }
}

async function dropAndExpect(filename, on) {
  dropFile(drop, filename, `text of ${filename}`);
  await until('the source is gone', () => sourcesIn(drop).length === 0);
  await expectStored(filename, on);
}

afterAll(async () => {
  if (up.alive) children();
  up.child.kill('SIGKILL');
  for (const { pid } of survivors()) process.kill(pid, 'SIGKILL');
  await up.exited;
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
});

describe('a start that cannot work', () => {
  test('a busy port gets a plain message', async () => {
    const server = createServer().listen(port + 1, '127.0.0.1');
    onTestFinished(() => once(server.close(), 'close'));
    await once(server, 'listening');
    expect(await startUp().exited).toBe(1);
    expect(up.output).toBe(`dropmesh: port ${port + 1} is in use; stop what uses it, or choose another --port\n`);
  });

  test.each([
    ['the stores lie in the drop folder', ['--drop', 'in', '--dir', 'in/data']],
    ['the drop folder is a store', ['--drop', 'both/b', '--dir', 'both']],
    ['the blobs lie in the drop folder', ['--drop', 'in', '--blobs', 'in/blobs']],
    ['the cold blobs do', ['--drop', 'in', '--cold-blobs', 'in/cold']],
  ])('it is refused when %s', async (_, flags) => {
    await startUp(flags).says(/\n/);
    expect(up.output).toMatch(/^dropmesh: .*--drop.*\n$/);
    expect(await up.exited).toBe(2);
  });

  test('a MONGOD_BIN that is no program is named', async () => {
    expect(await startUp([], { MONGOD_BIN: join(root, 'nothing') }).exited).toBe(1);
    expect(up.output).toMatch(/^dropmesh: MONGOD_BIN .*\n$/);
  });
});

describe('one data folder, from start to start', () => {
  test('it says where to drop and look, and shows a file arriving on three nodes', async () => {
    await runUp(3);
    for (const part of [
      drop,
      dir,
      `${nodes[0].url}/\n`,
      `ls --url ${nodes[0].url}`,
      'Originals are removed',
      'share this machine',
    ]) {
      expect(up.output).toContain(part);
    }
    await dropAndExpect('first.txt', nodes);
    for (const i of [0, 1, 2])
      expect(await (await fetch(`http://127.0.0.1:${s3Port + i}`)).text()).toContain('AccessDenied');
    await up.says(/first\.txt/);
    expect(up.output + children().map(({ line }) => line)).not.toContain(token);
  });

  test('a second up on the same folders is refused', async () => {
    const second = dropmesh(['up', '--port', await reservePort(3)], { cwd: root }).start();
    onTestFinished(() => second.stop());
    expect(await second.exited).toBe(1);
    expect(second.output).toMatch(/^dropmesh: .* is in use by .*\n$/);
  });

  test('a node and a mongod that die are started again', async () => {
    const victims = [/dropmesh\.js node$/, /--dbpath \S+b /].map((rule) =>
      children().find(({ line }) => rule.test(line)),
    );
    for (const { pid } of victims) process.kill(pid, 'SIGKILL');
    await up.says(/node . ended \(SIGKILL\); starting it again/);
    await up.says(/mongod b ended \(SIGKILL\); starting it again/);
    await dropAndExpect('second.txt', nodes);
    expect(children()).toHaveLength(8);
  });

  test('Ctrl-C stops every child, quietly', async () => {
    const before = up.output.length;
    process.kill(-up.child.pid, 'SIGINT');
    expect(await up.exited).toBe(0);
    expect(survivors()).toEqual([]);
    expect(up.output.slice(before)).not.toMatch(/starting it again|"level":50/);
  });

  test("a second start finds the data, whatever the environment holds for another node's sake", async () => {
    await runUp(1, { DROPMESH_FUNCTIONS: 'ingest', DROPMESH_TLS_CERT: 'cert.pem', DROPMESH_ONCE: 'true' });
    await expectStored('first.txt', [nodes[0]]);
  });

  test('after kill -9 only the mongod is left, and the next start replaces it and finds the data', async () => {
    up.child.kill('SIGKILL');
    await until('only the mongod is left', () => survivors().length === 1);
    const [leftover] = survivors();
    expect(leftover.line).toContain('--dbpath');
    await runUp(1);
    expect(survivors()).not.toContainEqual(expect.objectContaining({ pid: leftover.pid }));
    expect(up.output).not.toContain('starting it again');
    await expectStored('second.txt', [nodes[0]]);
  });

  test('SIGTERM stops every child', async () => {
    expect(await up.stop()).toBe(0);
    expect(survivors()).toEqual([]);
    expect(readdirSync(dir).sort()).toEqual(['a', 'b', 'c']);
  });
});

describe('where the large bytes go', () => {
  const [node] = nodes;

  async function runOn(name, ...flags) {
    const running = startUp(['--dir', name, '--node-count', 1, '--token', token, ...flags]);
    onTestFinished(() => running.stop());
    await running.says(/watching/);
    children();
  }

  /** Resolves with a check that the file is still served. */
  async function storeLarge(on, filename) {
    const body = randomBytes(100_000);
    const { id } = await on.json(`/files?producer=p1&filename=${filename}`, { method: 'POST', body });
    return async () => expect(await node.contentHash(id)).toBe(sha256(body));
  }

  test('a new data folder has them in a folder, and still works once it is moved', async () => {
    await runOn('new');
    const checks = [await storeLarge(node, 'before')];
    const place = (name, bytes) => ({ target: join(root, name, 'a/blobs'), bytes, error: null });
    expect(await node.status()).toMatchObject({ places: [place('new', 100_000)], leftInMongo: false });
    await up.stop();

    renameSync(join(root, 'new'), join(root, 'moved'));
    await runOn('moved');
    checks.push(await storeLarge(node, 'after'));
    for (const check of checks) await check();
    expect(await node.status()).toMatchObject({ places: [place('moved', 200_000)], damaged: [] });
    expect(existsSync(join(root, 'new'))).toBe(false);
  });

  test('one that has them in MongoDB keeps to that, until it is asked', async () => {
    const folder = join(root, 'old/a');
    mkdirSync(folder, { recursive: true });
    const mongod = await Mongod.start([], folder);
    const earlier = new NodeProcess({ name: 'a', port: await reservePort(), uri: mongod.uri });
    onTestFinished(() => Promise.all([earlier.process.kill(), mongod.kill()]));
    const checks = [await storeLarge(await earlier.start(), 'earlier')];
    await earlier.process.stop();
    await mongod.stop();

    await runOn('old');
    checks.push(await storeLarge(node, 'kept'));
    expect([(await node.status()).places, existsSync(join(folder, 'blobs'))]).toEqual([[], false]);
    await up.stop();

    await runOn('old', '--blobs', 'asked');
    checks.push(await storeLarge(node, 'asked'));
    const places = [{ target: join(root, 'asked/a'), bytes: 100_000 }];
    expect(await node.status()).toMatchObject({ places, leftInMongo: true });
    for (const check of checks) await check();
  });
});
