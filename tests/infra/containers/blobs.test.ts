import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { until } from '../../support/wait.ts';
import { docker, Stack } from './stack.ts';

// One stack through its life: made by an earlier release, upgraded, moved to folders, and then to buckets.

const stack = await Stack.prepare();
const names = ['a', 'b', 'c'];
const nodes = Object.fromEntries(names.map((name) => [name, stack.api(`/nodes/${name}`)]));
const dropped = [];

afterAll(() => stack.remove());

/** The gateway takes a moment to find a container that was made anew. */
function statusOf(name) {
  return until(`node ${name} answers`, () => nodes[name].status());
}

async function dropOnAll() {
  const file = await stack.drop('p1', `${dropped.length}.bin`);
  dropped.push(file);
  for (const name of names)
    await until(`node ${name} has it`, async () => (await nodes[name].files()).some(({ id }) => id === file.id));
}

async function moveBlobs(name, ...params) {
  const command = ['node', 'dist/dropmesh.js', 'task', 'start', 'move-blobs', ...params, '--wait'];
  await stack.compose('exec', '-T', `node-${name}`, ...command);
}

/** With its peers stopped, a node cannot borrow the bytes. */
async function expectServedAlone() {
  await stack.compose('stop', 'node-b', 'node-c');
  for (const { id, hash } of dropped) expect(await nodes.a.contentHash(id)).toBe(hash);
  await stack.compose('start', 'node-b', 'node-c');
  await Promise.all(names.map(statusOf));
}

test('a stack from an earlier release keeps to MongoDB', async () => {
  const earlier = join(stack.root, 'earlier.json');
  const services = names.map((name) => [`node-${name}`, { environment: { DROPMESH_BLOBS_IF_NEW: '' } }]);
  writeFileSync(earlier, JSON.stringify({ services: Object.fromEntries(services) }));
  stack.files.push(earlier);
  await stack.up('--build');
  await dropOnAll();

  stack.files.pop();
  await stack.up();
  expect((await stack.containers())['node-a'].Config.Env).toContain('DROPMESH_BLOBS_IF_NEW=/blobs');
  await dropOnAll();
  for (const name of names) expect(await statusOf(name)).toMatchObject({ places: [], leftInMongo: false });
});

test('a node that is asked to moves its bytes into its volume, which outlasts its container', async () => {
  stack.settings.BLOBS_A = '/blobs';
  await stack.up();
  expect(await statusOf('a')).toMatchObject({ places: [{ target: '/blobs', bytes: 0 }], leftInMongo: true });
  await moveBlobs('a');
  await stack.up('--force-recreate', '--no-deps', 'node-a');
  expect(await statusOf('a')).toMatchObject({ places: [{ target: '/blobs', error: null }], leftInMongo: false });
  expect(await statusOf('b')).toMatchObject({ places: [] });
  await expectServedAlone();
});

test('a volume that was removed is an outage, until it is given up and filled again', async () => {
  await stack.compose('rm', '--stop', '--force', 'node-a');
  await docker('volume', 'rm', `${stack.project}_blobs-a`);
  await stack.up();
  const { findings, damaged } = await statusOf('a');
  expect(findings).toContainEqual(expect.objectContaining({ kind: 'blobs-away', node: 'a' }));
  expect(damaged).toEqual([]);
  await moveBlobs('a', 'lost=/blobs');
  expect(await statusOf('a')).toMatchObject({ places: [{ target: '/blobs', error: null }], lostBytes: false });
  await expectServedAlone();
});

test('the profile s3 gives each node a bucket, which outlasts the server', async () => {
  await stack.askForS3();
  await stack.up('--build');
  await Promise.all(names.map(statusOf));
  await dropOnAll();
  for (const name of names) await moveBlobs(name);

  await stack.compose('kill', 's3');
  await stack.up('--force-recreate', '--no-deps', 's3');
  for (const name of names) {
    const { places, leftInMongo, findings } = await until(`node ${name} finds its bucket`, async () => {
      const status = await nodes[name].status();
      return status.places[0].error === null && status;
    });
    expect(places).toMatchObject([{ target: `s3://dropmesh-${name}`, bucket: `s3:3900/dropmesh-${name}` }]);
    expect(leftInMongo).toBe(false);
    expect(findings.map(({ kind }) => kind)).not.toContain('bucket-shared');
  }
  await expectServedAlone();
});

test('the S3 server is not root, publishes no port, keeps its secret out of the logs, and stops when asked', async () => {
  const { Config, NetworkSettings } = (await stack.containers()).s3;
  expect([Config.User, Object.values(NetworkSettings.Ports).filter(Boolean)]).toEqual(['node', []]);
  expect((await stack.compose('logs', '--no-color')).includes(stack.settings.S3_SECRET)).toBe(false);
  await stack.compose('stop', 's3');
  expect((await stack.containers()).s3.State.ExitCode).toBe(0);
});

test('the S3 server does not start without a secret', async () => {
  await expect(stack.composeWith({ S3_SECRET: '' }, 'run', '--rm', 's3')).rejects.toThrow(
    'set S3_SECRET in infra/.env',
  );
});
