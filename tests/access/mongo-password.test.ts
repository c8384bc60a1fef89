import { readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { MiB } from '../../shared/base/limits.ts';
import { Mesh } from '../support/mesh.ts';
import { Mongod, withMongo } from '../support/mongod.ts';
import { reservePort } from '../support/ports.ts';
import { until } from '../support/wait.ts';
import { clientOf, token } from './support.ts';

test("the manual's user of MongoDB, with readWrite alone, can do all that a node does", async () => {
  const page = readFileSync('docs/mongodb.md', 'utf8');
  const mongod = await Mongod.start(['--auth']);
  onTestFinished(() => mongod.remove());
  const users = [];
  const getSiblingDB = (name) => ({
    createUser: ({ user, ...rest }) => users.push([name, { createUser: user, ...rest }]),
  });
  for (const [, code] of page.matchAll(/```js\n(.*?)```/gs))
    runInNewContext(code, { db: { getSiblingDB, auth() {} }, passwordPrompt: () => 'p@ss' });
  const [admin, own] = JSON.parse(JSON.stringify(users));
  expect(own[1].roles).toEqual(['readWrite']);
  const at = `127.0.0.1:${mongod.port}`;
  await withMongo(`mongodb://${at}/admin`, (db) => db.command(admin[1]));
  await withMongo(`mongodb://admin:p%40ss@${at}/${own[0]}?authSource=admin`, (db) => db.command(own[1]));

  const uri = /DROPMESH_MONGO=(\S+)/.exec(page)[1].replace('PASSWORD', 'p%40ss').replace('127.0.0.1:27017', at);
  const mesh = await Mesh.start([uri], { env: { DROPMESH_TOKEN: token } });
  onTestFinished(() => mesh.close());
  const [node] = mesh.nodes;
  const client = clientOf(node, (await clientOf(node).addKey({ name: 'k', can: ['read', 'send', 'delete'] })).secret);
  const { id } = await client.put(Buffer.alloc(2 * MiB, 'text'), { producer: 'p1', filename: 'f' });
  await client.delete(id);
  expect(await client.verify((await client.restore(id)).id)).toMatchObject({ intact: true });
  expect(await node.tick()).toMatchObject({ ran: true });
  const scrub = await clientOf(node).startTask({ type: 'scrub' });
  await until('it is done', async () => (await node.taskTick()) && (await client.task(scrub.id)).outcomes.intact === 1);
  for (const path of ['/status', '/metrics', '/usage', '/changes', '/stats', '/audit'])
    expect((await node.request(path)).status, path).toBe(200);
  expect(node.process.output).not.toMatch(/"level":[45]0/);

  const wrong = mesh.run([...node.args, '--port', await reservePort(), '--mongo', uri.replace('p%40ss', 'wrong')]);
  await wrong.says(/Authentication failed[\s\S]*listening/);
});
