import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, onTestFinished, test } from 'vitest';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { withMongo } from '../../support/mongod.ts';
import { Process, runDropmesh } from '../../support/process.ts';
import { until } from '../../support/wait.ts';
import { clientOf } from './support.ts';

test('two of the example workers process each file once', async () => {
  const uris = [0, 1].map(() => freshDatabase(inject('mongoUri')));
  const mesh = await Mesh.start(uris, {
    flags: ['--plugin', 'examples/line-count.mjs'],
    env: { DROPMESH_TOKEN: 'secret' },
  });
  onTestFinished(() => mesh.close());
  const folder = mesh.folder();
  const workers = mesh.nodes.map(({ url }) =>
    new Process(process.execPath, ['examples/worker.mjs', folder], { env: { ...mesh.env, DROPMESH_URL: url } }).start(),
  );
  mesh.processes.push(...workers);
  mesh.run(['tick', '--nodes', mesh.urls, '--every', '200ms']);
  const client = clientOf(mesh.nodes[0], { token: 'secret' });
  const texts = ['\0', 'one\n', 'one\ntwo\n', 'one\ntwo\nthree\n'];
  for (const [i, text] of texts.entries()) await client.put(text, { producer: 'p1', filename: `f${i}` });

  const printed = () => workers.flatMap(({ output }) => output.split('\n').filter(Boolean)).sort();
  await until('all are processed', () => printed().length >= 4);
  expect(printed()).toEqual(['f0: 0', 'f1: 1', 'f2: 2', 'f3: 3']);
  expect(
    readdirSync(folder)
      .map((name) => JSON.parse(readFileSync(join(folder, name), 'utf8')).lines)
      .sort(),
  ).toEqual([0, 1, 2, 3]);
  for (const i of texts.keys()) await mesh.nodes[1].process.says(new RegExp(`f${i} has ${i} lines`));
});

test('the examples go on after their node has been killed, or has lost its store', async () => {
  const plugins = ['line-count', 'find-empty'].flatMap((name) => ['--plugin', `examples/${name}.mjs`]);
  const uris = [0, 1].map(() => freshDatabase(inject('mongoUri')));
  const mesh = await Mesh.start(uris, { flags: [...plugins, '--lease=1s'] });
  onTestFinished(() => mesh.close());
  const [[node], client] = [mesh.nodes, clientOf(mesh.nodes[0])];
  const env = { DROPMESH_URL: node.url };
  const worker = new Process(process.execPath, ['examples/worker.mjs', mesh.folder()], { env }).start();
  mesh.processes.push(worker);
  await client.put('one\n', { producer: 'p1', filename: 'before' });
  await worker.says(/before: 1/);
  const task = await client.startTask({ type: 'find-empty', params: { producers: ['p1'] } });
  await node.process.kill();
  await worker.says(/trying again/);
  await node.start();
  mesh.run(['tick', '--nodes', mesh.urls, '--every', '200ms']);
  expect(
    await until('the task ends', async () => (await client.task(task.id)).endedAt && client.task(task.id)),
  ).toMatchObject({ state: 'done', succeeded: 1 });
  await client.put('one\ntwo\n', { producer: 'p1', filename: 'after' });
  await worker.says(/after: 2/);
  await node.process.stop();
  await withMongo(uris[0], (db) => db.dropDatabase());
  await node.start();
  await client.put('1\n2\n3\n', { producer: 'p1', filename: 'wiped' });
  await worker.says(/wiped: 3/);
});

test('the manual shows the example as it is', () => {
  expect(readFileSync('docs/services.md', 'utf8')).toContain(readFileSync('examples/line-count.mjs', 'utf8'));
});

test.each([
  [['--plugin', 'no-such-file.mjs'], 1, /--plugin no-such-file.mjs: Cannot find module/],
  [['--plugin', 'dist/client.js'], 1, /its default export must be a function/],
  [['--join', 'http://127.0.0.1:1'], 2, /--join needs --advertise/],
])('a node does not start with %j', async (flags, code, message) => {
  const result = await runDropmesh(['node', '--name', 'a', '--mongo', freshDatabase(inject('mongoUri')), ...flags]);
  expect(result).toEqual({ code, output: expect.stringMatching(message) });
});
