import { afterEach, expect, onTestFinished, test } from 'vitest';
import { defaultPeerSettings } from '../../../shared/mesh/settings.ts';
import { core } from '../../../shared/store/collections.ts';
import { Database } from '../../../shared/store/database.ts';
import { Mesh } from '../../support/mesh.ts';
import { Mongod, withMongo } from '../../support/mongod.ts';
import { randomFile, send } from '../../support/requests.ts';
import { until } from '../../support/wait.ts';
import { Cluster, directly, primaryOf } from './cluster.ts';

let cluster = new Cluster();
afterEach(async () => {
  await cluster.close();
  cluster = new Cluster();
});

async function startNode(uri, flags) {
  const mesh = await Mesh.start([uri], { flags });
  onTestFinished(() => mesh.close());
  return mesh.nodes[0];
}

async function startMongod(args) {
  const mongod = await Mongod.start(args);
  onTestFinished(() => mongod.remove());
  return mongod;
}

test('a shard that has none of the database yet does not make the node full', async () => {
  const { host } = await cluster.sharded();
  const node = await startNode(`mongodb://${host}/store`, ['--min-free', '1MiB']);
  expect((await send(node, randomFile('f'))).receipt).toBeDefined();
});

test('a member of a set that is not initiated yet gets the write concern of a set', async () => {
  const mongod = await startMongod(['--replSet', 'late']);
  const peerSettings = { defaults: defaultPeerSettings, byName: new Map() };
  const database = new Database({
    name: 'a',
    uri: `${mongod.uri}/store?directConnection=true`,
    peers: [],
    peerSettings,
  });
  onTestFinished(() => database.close());
  await expect(database.open()).rejects.toThrow();
  const members = [{ _id: 0, host: `127.0.0.1:${mongod.port}` }];
  await directly(mongod, 'admin', (db) => db.command({ replSetInitiate: { _id: 'late', members } }));
  const { db } = (await until('the store opens', () => database.open()))[core];
  expect(db.writeConcern.w).toBe('majority');
});

test('a node that has an index to make starts while one member is down', async () => {
  const { members, hosts } = await cluster.replicaSet('rs', 3);
  const uri = `mongodb://${hosts}/store?replicaSet=rs`;
  const node = await startNode(uri);
  await send(node, randomFile('f'));
  await node.taskTick();
  await node.process.stop();
  await withMongo(uri, (db) => Promise.all(['files', 'tasks'].map((name) => db.collection(name).dropIndexes())));
  const primary = await primaryOf(members);
  await members.find((member) => member !== primary).kill();

  node.process.start();
  await until('it answers', async () => (await node.request('/health', { signal: AbortSignal.timeout(5000) })).ok);
  expect((await node.request('/task-tick', { method: 'POST', signal: AbortSignal.timeout(30_000) })).status).toBe(200);
});

test('a server that refuses storageEngine options, as Atlas does, gets the collection without them', async () => {
  const mongod = await startMongod(['--setParameter', 'enableTestCommands=1']);
  const atlasError = 8000;
  const failure = {
    configureFailPoint: 'failCommand',
    mode: { times: 1 },
    data: { failCommands: ['create'], errorCode: atlasError },
  };
  await directly(mongod, 'admin', (db) => db.command(failure));
  const node = await startNode(`${mongod.uri}/store`);
  expect(await node.withStore((db) => db.listCollections({ name: 'blobs' }).next())).toHaveProperty('options', {});
  expect((await send(node, randomFile('f', 1, 50_000))).receipt).toBeDefined();
});
