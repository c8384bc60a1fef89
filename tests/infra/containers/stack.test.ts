import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, chownSync, existsSync, readFileSync } from 'node:fs';
import https from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { GetObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { limits, MiB } from '../../../shared/base/limits.ts';
import { encodePath } from '../../../shared/http/server/path.ts';
import { encodeJsonFragment, md5, toHex } from '../../../shared/protocol/json-fragment.ts';
import { clientOf } from '../../access/support.ts';
import { failureOf, getRaw, oddNames, s3Of } from '../../names/support.ts';
import { writeCertificate } from '../../support/certificate.ts';
import { refusal } from '../../support/in-process.ts';
import { reservePort } from '../../support/ports.ts';
import { until } from '../../support/wait.ts';
import { useBrowser } from '../../web/browser.ts';
import { tour } from '../../web/tour.ts';
import { docker, Stack } from './stack.ts';

const stack = await Stack.prepare();
const gateway = stack.api();
const nodes = Object.fromEntries(['a', 'b', 'c'].map((name) => [name, stack.api(`/nodes/${name}`)]));
const { tokens } = stack;

afterAll(() => stack.remove());

function fragment(producer, filename, bytes = randomBytes(100)) {
  return encodeJsonFragment({ producer, filename, timestamp: 1_700_000_000_000, total: 1 }, 1, bytes);
}

function answeredBy(name) {
  return until(`node ${name} answers the gateway's /status`, async () => (await gateway.status()).name === name);
}

/** Each spelling of one token is another client to the gateway's hash, so these reach every node. */
function clients(count = 24) {
  return Array.from({ length: count }, (_, i) => ({ authorization: `Bearer${' '.repeat(i + 1)}${tokens.full}` }));
}

async function nodeTaking(filename, headers, bytes) {
  return (await gateway.json('/ingest', { method: 'POST', headers, body: fragment('probe', filename, bytes) })).node;
}

async function nodesTaking(filename, bytes = randomBytes(100), senders = clients()) {
  return new Set(await Promise.all(senders.map((headers) => nodeTaking(filename, headers, bytes))));
}

test.each(['DROPMESH_TOKEN', 'P1_TOKEN', 'P2_TOKEN'])('the stack refuses to start without %s', async (name) => {
  await expect(stack.composeWith({ [name]: '' }, 'up', '--detach')).rejects.toThrow(new RegExp(`${name}.*infra/.env`));
  expect(await stack.compose('ps', '--all', '--quiet')).toBe('');
});

test.each([
  ['integrations', ['cassandra', 'indexer', 'kafka', 'opensearch']],
  ['s3', ['s3']],
])('the profile %s is off by default', async (profile, services) => {
  const servicesOf = async (...flags) => (await stack.compose(...flags, 'config', '--services')).split('\n');
  const usual = await servicesOf();
  const added = (await servicesOf('--profile', profile)).filter((name) => !usual.includes(name));
  expect(added.sort()).toEqual(services);
});

test.each(['/nodes/', '/locks/'])('under %s the gateway waits longer than a request for a lock does', (path) => {
  const [, location] = readFileSync('infra/nginx.conf', 'utf8').split(`location ${path} {`);
  expect(/^[^}]*proxy_read_timeout (\d+)m;/.exec(location)[1] * 60_000).toBeGreaterThan(limits.lockWaitMs);
});

describe('the running stack', () => {
  const openPage = useBrowser();
  beforeAll(() => stack.up('--build'));

  test('a node can export into its volume', async () => {
    const { id } = await gateway.json('/tasks', {
      method: 'POST',
      body: '{"type": "export", "params": {"path": "x"}}',
    });
    const task = await until('it has ended', () =>
      gateway.json(`/tasks/${id}`).then((task) => (task.endedAt || task.error) && task),
    );
    expect(task).toMatchObject({ state: 'done', error: null });
  });

  test('every container is healthy, and only the gateway publishes a port, on loopback', async () => {
    const containers = Object.entries(await stack.containers());
    expect(containers.map(([, { State }]) => State.Health.Status)).toEqual(Array(10).fill('healthy'));
    const published = containers.flatMap(([service, { NetworkSettings }]) =>
      Object.values(NetworkSettings.Ports).flatMap((ports) => (ports ?? []).map((port) => ({ service, ...port }))),
    );
    expect(published).toEqual([{ service: 'gateway', HostIp: '127.0.0.1', HostPort: String(stack.port) }]);
  });

  test('no process of dropmesh or nginx is root, and a watcher is the owner of its folder', async () => {
    for (const [service, { Id }] of Object.entries(await stack.containers())) {
      // Leaving root is the job of the MongoDB image's own entry point.
      if (service.startsWith('mongo')) continue;
      const rows = (await docker('top', Id, '-o', 'uid,pid,comm')).split('\n').slice(1);
      const uids = rows.filter((row) => !row.includes('runc')).map((row) => Number.parseInt(row, 10));
      expect(uids[0], service).toBeGreaterThan(0);
      expect(uids, service).not.toContain(0);
      if (service.startsWith('watcher')) expect(uids[0]).toBe(stack.owner[0]);
    }
  });

  test('a request without a token is a 401', async () => {
    const stranger = stack.api('', '');
    for (const path of ['/files', '/status', '/nodes/b/files', `/files/${'0'.repeat(32)}/content`]) {
      expect((await stranger.request(path)).status, path).toBe(401);
    }
    expect((await stranger.post('/ingest', fragment('p1', 'refused'))).status).toBe(401);
    expect((await stranger.request('/health')).status).toBe(200);
  });

  test('a watcher holds only a token that sends under its own name', async () => {
    const containers = await stack.containers();
    for (const [name, other] of [
      ['p1', 'p2'],
      ['p2', 'p1'],
    ]) {
      const config = JSON.stringify(containers[`watcher-${name}`].Config);
      expect(Object.keys(tokens).filter((key) => config.includes(tokens[key]))).toEqual([name]);
      const watcher = stack.api('', tokens[name]);
      expect((await watcher.request('/files')).status).toBe(403);
      expect((await watcher.post('/ingest', fragment(other, 'refused'))).status).toBe(403);
    }
    expect((await stack.api('', tokens.read).request('/files')).status).toBe(200);
  });

  test("the gateway passes its own origin and a node's largest body", async () => {
    const from = async (origin) => (await gateway.request('/files', { headers: { origin } })).status;
    expect([await from(gateway.url), await from('http://127.0.0.1:1')]).toEqual([200, 403]);
    const padded = (size) => Buffer.from(String(fragment('probe', 'padded')).padEnd(size));
    expect((await gateway.post('/ingest', padded(32 * MiB))).status).toBe(200);
    expect(await refusal(gateway.post('/ingest', padded(32 * MiB + 1)))).toEqual([413, 'too_large']);
  });

  test("the gateway's own errors are JSON, and a node's keep their cause", async () => {
    const messageOf = async (request) => (await (await request).json()).error.message;
    for (const [path, options] of [
      ['/../x'],
      ['/files', { method: 'TRACE' }],
      ['/files', { headers: { long: 'x'.repeat(40_000) } }],
    ])
      expect(JSON.parse((await getRaw(gateway.url, path, options)).body).error.message).toContain('the gateway');
    expect(await messageOf(gateway.post('/tasks', Buffer.alloc(33 * MiB)))).toContain('the gateway');
    const fromNodes = [
      gateway.request('/files?limit=x'),
      gateway.request('/none'),
      gateway.post('/tasks', ' '.repeat(MiB)),
      gateway.post('/ingest', fragment('probe', 'huge', randomBytes(8 * MiB + 1))),
    ];
    for (const request of fromNodes) expect(await messageOf(request)).not.toContain('the gateway');
  });

  test('with a certificate, it serves the tree, S3, links and the console over HTTPS', async () => {
    const [TLS_CERT, TLS_KEY, TLS_PORT] = [
      join(stack.root, 'cert.pem'),
      join(stack.root, 'key.pem'),
      await reservePort(),
    ];
    writeCertificate(TLS_CERT, TLS_KEY);
    chownSync(TLS_KEY, ...stack.owner);
    chmodSync(TLS_KEY, 0o600);
    stack.files.push('infra/docker-compose.tls.yml');
    Object.assign(stack.settings, { TLS_CERT, TLS_KEY, TLS_PORT, TLS_ADDRESS: '127.0.0.1' });
    await stack.up();
    const [url, ca] = [`https://127.0.0.1:${TLS_PORT}`, readFileSync(TLS_CERT)];
    const get = async (path, headers?) => text((await once(https.get(url + path, { ca, headers }), 'response'))[0]);
    const client = clientOf(gateway, tokens.full);
    const { secret } = await client.addKey({ name: 'lab', can: ['read'] });
    const s3 = s3Of({ s3Url: url }, 'lab', secret, { requestHandler: { httpsAgent: new https.Agent({ ca }) } });
    for (const Key of [...oddNames, 'a//b', 'my AWS notes']) {
      const { id } = await client.put(Key, { producer: 'names', filename: Key });
      const command = new GetObjectCommand({ Bucket: 'names', Key });
      const link = (await client.share({ file: id })).url.replace(gateway.url, '');
      const contents = [
        await get(`/tree/names/${encodePath(Key)}`, { authorization: `Bearer ${secret}` }),
        await (await s3.send(command)).Body.transformToString(),
        await get((await getSignedUrl(s3, command)).replace(url, '')),
        await get(`/nodes/b/tree/names/${encodePath(Key)}`, { authorization: `Bearer ${secret}` }),
        await get(link),
      ];
      expect(contents).toEqual(Array(5).fill(Key));
    }
    for (const path of ['/', '/nodes/b/']) {
      await tour(await openPage(url + path, { ignoreHTTPSErrors: true }), tokens.full);
      for (const { id } of await gateway.files({ producer: 'tour' })) await client.delete(id, { purge: true });
    }
    const write = new PutObjectCommand({ Bucket: 'names', Key: 'x', Body: 'x' });
    expect(await failureOf(s3.send(write))).toEqual([405, 'MethodNotAllowed']);
    expect(await refusal(fetch(url.replace('https', 'http')))).toEqual([400, 'bad_request']);

    await stack.compose('stop', 'node-a', 'node-b', 'node-c');
    for (const path of ['/tree/', '/status', '/nodes/a/status'])
      expect((await refusal(gateway.request(path)))[1]).toMatch(/unreachable|timeout/);
    expect(await failureOf(s3.send(new GetObjectCommand({ Bucket: 'names', Key: 'x' })))).toEqual([
      503,
      'ServiceUnavailable',
    ]);
    await stack.compose('start', 'node-a', 'node-b', 'node-c');
    for (const node of Object.values(nodes)) await until('the node answers', () => node.status());
    await answeredBy('a');
  });

  test('ingest is spread over the nodes, and one client stays on one node in every wire format', async () => {
    // The nodes have just restarted, and each upstream finds them in its own time. Clients move until it has all.
    const bytes = randomBytes(100);
    await until('every node takes some', async () => (await nodesTaking('spread', bytes, clients(48))).size === 3);
    for (const [i, headers] of clients(4).entries()) {
      const name = await nodeTaking(`first-${i}`, headers);
      expect(await nodeTaking(`second-${i}`, headers)).toBe(name);
      const envelope = toHex(fragment('probe', `hex-${i}`));
      expect(await (await gateway.post(`/api/consumer/fragment/${md5(envelope)}`, envelope, headers)).text()).toBe(
        'OK',
      );
      const [{ id }] = await nodes[name].files({ filename: `hex-${i}` });
      expect((await nodes[name].json(`/files/${id}/fragments`)).fragments[0].syncedFromConsumer).toBeNull();
    }
  });

  test('files dropped before and while a node is down are read from that node and through the gateway', async () => {
    await answeredBy('a');
    const before = await stack.drop('p1', 'before.bin');
    await stack.compose('stop', 'node-a');
    const during = await stack.drop('p2', 'during.bin');
    for (let i = 0; i < 4; i++) expect((await gateway.status()).name).toBe('b');
    expect(await nodesTaking('without-a')).not.toContain('a');
    for (const { id, hash } of [before, during, before]) expect(await gateway.contentHash(id)).toBe(hash);

    await stack.compose('start', 'node-a');
    await until('node a has caught up', async () => {
      const ids = (await nodes.a.files()).map((file) => file.id);
      return ids.includes(before.id) && ids.includes(during.id);
    });
    // With its peers stopped, node a cannot borrow the bytes.
    await stack.compose('stop', 'node-b', 'node-c');
    await answeredBy('a');
    for (const { id, hash } of [before, during]) {
      expect(await nodes.a.contentHash(id)).toBe(hash);
      expect(await until('the gateway serves the file', () => gateway.contentHash(id))).toBe(hash);
    }
    await stack.compose('start', 'node-b', 'node-c');
    await until('b and c are back', () => Promise.all([nodes.b.status(), nodes.c.status()]));
  });

  test('a new stack has the large bytes of each node in a volume of its own', async () => {
    await stack.drop('p1', 'large.bin');
    for (const [name, node] of Object.entries(nodes)) {
      await until(`node ${name} has the file`, async () => (await node.files({ filename: 'large.bin' }))[0]);
      const { places, leftInMongo } = await node.status();
      expect(places).toMatchObject([{ target: '/blobs', error: null, otherStores: [] }]);
      expect([places[0].bytes > 9 * MiB, leftInMongo]).toEqual([true, false]);
      const { Mounts } = (await stack.containers())[`node-${name}`];
      expect(Mounts.find(({ Destination }) => Destination === '/blobs').Name).toBe(`${stack.project}_blobs-${name}`);
    }
  });

  test('the gateway passes over a node that has lost its MongoDB', async () => {
    await stack.compose('stop', 'mongo-a');
    expect((await nodes.a.request('/health')).status).toBe(503);
    expect((await gateway.status()).name).toBe('b');
    // Large enough for nginx to keep the body in a file between the two tries.
    expect(await nodesTaking('without-store', randomBytes(600_000))).not.toContain('a');
    expect((await gateway.post('/sync-tick')).status).toBe(503);
    await stack.compose('start', 'mongo-a');
    await answeredBy('a');
  });

  test('the gateway starts while a node is down, and follows the node to a new address', async () => {
    const addressOf = async (service) =>
      (await stack.containers())[service].NetworkSettings.Networks[`${stack.project}_mesh`].IPAddress;
    await stack.compose('stop', 'node-a');
    await stack.compose('restart', 'gateway');
    await answeredBy('b');
    await stack.compose('start', 'node-a');
    await answeredBy('a');

    // The engine hands out the lowest free address, so two containers swap theirs when started in the right order.
    const old = await addressOf('node-a');
    for (const order of [
      ['scheduler', 'node-a'],
      ['node-a', 'scheduler'],
    ]) {
      if ((await addressOf('node-a')) !== old) break;
      await stack.compose('stop', ...order);
      for (const service of order) await stack.compose('start', service);
    }
    expect(await addressOf('node-a')).not.toBe(old);
    await answeredBy('a');
  });

  test('no token is in any log', async () => {
    for (const pair of [`me:${tokens.full}`, `${tokens.full}:`]) {
      await gateway.request('/files', { headers: { authorization: `Basic ${btoa(pair)}` } });
    }
    await gateway.request(`/links/${tokens.full}/x`);
    await gateway.request(`/last-request?token=${tokens.full}`);
    const logs = await until('the gateway has logged the last request', async () => {
      const text = await stack.compose('logs', '--no-color');
      return text.includes('/last-request') && text;
    });
    for (const text of ['listening on', 'before.bin', 'ticking']) expect(logs.includes(text), text).toBe(true);
    expect(Object.keys(tokens).filter((name) => logs.includes(tokens[name]))).toEqual([]);
  });

  test('a drop folder that does not exist is an error, and is not created for root', async () => {
    const missing = join(stack.root, 'missing');
    await expect(stack.composeWith({ P2_FOLDER: missing }, 'up', '--detach', 'watcher-p2')).rejects.toThrow(missing);
    expect(existsSync(missing)).toBe(false);
  });
});
