import { afterAll, beforeAll, expect, test } from 'vitest';
import { NodeProcess } from '../support/mesh.ts';
import { Mongod } from '../support/mongod.ts';
import { reservePort } from '../support/ports.ts';
import { randomFile, refusalOf, send } from '../support/requests.ts';

let mongod: Mongod;
let node: NodeProcess;
beforeAll(async () => {
  mongod = await Mongod.start();
  node = new NodeProcess({ name: 'a', port: await reservePort(), uri: mongod.uri });
});
afterAll(() => Promise.all([node.process.kill(), mongod.remove()]));

/** The deadline lies under the driver's own timeouts, of 30 s and more, which a request must never wait for. */
async function expectUnavailable() {
  const signal = AbortSignal.timeout(20_000);
  const { batch: body } = randomFile('refused');
  const replies = await Promise.all([
    ...['/health', '/files', '/status'].map((path) => node.request(path, { signal })),
    ...['/ingest', '/sync-receive?from=b'].map((path) => node.request(path, { method: 'POST', body, signal })),
    node.request('/sync-tick', { method: 'POST', signal }),
  ]);
  for (const reply of replies) {
    expect(await refusalOf(reply)).toEqual({ status: 503, code: 'store_unavailable' });
    expect(reply.headers.get('retry-after')).toBe('1');
  }
}

async function expectRecovery(filename) {
  await node.healthy();
  const file = randomFile(filename);
  expect((await send(node, file)).receipt.sha256).toBe(file.part.manifest.sha256);
  expect(await node.content(file.id)).toEqual(file.bytes);
}

test('with MongoDB absent at the start a node answers 503, and recovers by itself', async () => {
  await mongod.kill();
  await node.process.start().says(/listening/);
  await expectUnavailable();
  mongod.start();
  await expectRecovery('after an absence');
});

test('with MongoDB killed a node answers 503, and recovers with all that it acknowledged', async () => {
  const file = randomFile('acknowledged', 3, 100_000);
  await send(node, file);
  await mongod.kill();
  await expectUnavailable();
  mongod.start();
  await expectRecovery('after a kill');
  expect((await node.content(file.id)).equals(file.bytes)).toBe(true);
});

test('with MongoDB frozen a node answers 503, and recovers by itself', async () => {
  mongod.freeze();
  await expectUnavailable();
  mongod.thaw();
  await expectRecovery('after a freeze');
});

test('SIGTERM ends a node whose MongoDB is frozen', async () => {
  mongod.freeze();
  expect(await node.process.stop()).toBe(0);
});
