import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, realpathSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import which from 'which';
import { clientOf } from '../../access/support.ts';
import { pdf } from '../../support/documents.ts';
import { installCassandra, installKafka, installOpenSearch } from '../../support/install.ts';
import { until } from '../../support/wait.ts';
import { prepareCassandra } from '../../system/integrations/servers/cassandra.ts';
import { Stack } from './stack.ts';

const stack = await Stack.prepare();
const client = clientOf({ url: `http://127.0.0.1:${stack.port}/nodes/a` }, stack.tokens.full);

/** The three servers are the real ones, but run in Node's image from this machine's files, so no registry is needed. */
async function standIns() {
  const [java, project, folder] = [realpathSync(which.sync('java')), process.cwd(), join(stack.root, 'cassandra')];
  const jvm = [
    join(java, '../..'),
    ...readdirSync('/etc').flatMap((name) => (/^java-/.test(name) ? `/etc/${name}` : [])),
  ];
  // Java needs these, and an image of Node may do without.
  const libraries = execFileSync('ldd', ['server/libjvm.so', 'libzip.so'], { cwd: join(jvm[0], 'lib') })
    .toString()
    .match(/(?<==> )\S+\/lib(stdc\+\+|gcc_s|z)\.so\S*/g);
  const service = (files, ...entrypoint) => ({
    image: 'node:24-slim',
    entrypoint,
    environment: { LD_LIBRARY_PATH: '/for-java' },
    volumes: [
      ...[...files, project, ...jvm].map((path) => `${path}:${path}:ro`),
      ...[...new Set(libraries)].map((path) => `${realpathSync(path)}:/for-java/${basename(path)}:ro`),
    ],
  });
  const scripted = (name, files) =>
    service([files], 'node', join(import.meta.dirname, 'stand-in.mjs'), name, files, java);
  mkdirSync(folder);
  const jars = await installCassandra();
  const args = prepareCassandra(jars, folder, 'cassandra', 9042, {
    rpc_address: '0.0.0.0',
    broadcast_rpc_address: 'cassandra',
  });
  return {
    kafka: scripted('kafka', await installKafka()),
    opensearch: scripted('opensearch', await installOpenSearch()),
    cassandra: service(
      [jars, folder],
      java,
      ...args.map((arg) => arg.replace(/(storagedir=).*/, '$1/var/lib/cassandra')),
    ),
  };
}

beforeAll(async () => {
  stack.files.push(join(stack.root, 'stand-ins.json'));
  writeFileSync(stack.files.at(-1), JSON.stringify({ services: await standIns() }));
  stack.askFor('integrations');
  await stack.up('--build');
});
afterAll(() => stack.remove());

test('with the profile integrations, a PDF is found by a word in it', async () => {
  await client.put(pdf(['a wombat']), { producer: 'p1', filename: 'scan.pdf' });
  const found = await until('it is found', async () => (await client.search({ q: 'wombat' })).files[0], 120_000);
  expect(found).toMatchObject({ filename: 'scan.pdf', snippets: [{ text: 'a wombat' }] });
});

test('and the keyspace records is reconciled', async () => {
  const queries = [
    "CREATE KEYSPACE records WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
    'CREATE TABLE records.items (id uuid PRIMARY KEY, timestamp timestamp)',
    'INSERT INTO records.items (id, timestamp) VALUES (uuid(), 1)',
  ];
  const script = `const cql = new (require('cassandra-driver').Client)({ contactPoints: ['127.0.0.1'], localDataCenter: 'datacenter1' });
    (async () => { for (const query of ${JSON.stringify(queries)}) await cql.execute(query); await cql.shutdown(); })();`;
  await stack.compose('exec', '-T', '--workdir', process.cwd(), 'cassandra', 'node', '-e', script);
  const { id } = await client.startTask({ type: 'reconcile' });
  await until('it has ended', async () => (await client.task(id)).endedAt, 120_000);
  expect(await client.task(id)).toMatchObject({ state: 'done', outcomes: { 'document created': 1 } });
});
