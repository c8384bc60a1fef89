import { describe, expect, inject, onTestFinished, test } from 'vitest';
import { run, workFolder } from '../cli/support.ts';
import { callRoute, routes } from '../functions/routes.ts';
import { refusal, tickUntil, useNodes } from '../support/in-process.ts';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { runDropmesh } from '../support/process.ts';
import { envelope, Sample } from '../support/sample.ts';
import { apiOf, secretOf, token } from './support.ts';

// What those who come from the Java system need.

const [a] = useNodes('a');

function postHex(node, file, headers = {}, route = '') {
  const { body, checksum } = envelope(file.json(1));
  return fetch(`${node.url}/api/consumer/fragment/${route}${checksum}`, { method: 'POST', body, headers });
}

describe('--hex-from', () => {
  test('opens the two hex routes, and no other', async () => {
    const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], {
      flags: ['--hex-from', '10.0.0.0/8, 127.0.0.1 fd00::/8'],
      env: { DROPMESH_TOKEN: token },
    });
    onTestFinished(() => mesh.close());
    await mesh.nodes[0].process.says(/stale bytes/);
    const open = [];
    for (const row of routes) {
      const response = await callRoute(apiOf(mesh.nodes[0], ''), row, {});
      await response.arrayBuffer();
      if (response.status !== 401) open.push(`${row[2]} ${response.status}`);
    }
    expect(open).toEqual(['/api/consumer/fragment/:md5 200', '/api/consumer/fragment/sync/:from/:md5 200']);
  });

  test.each([
    [{ hexFrom: ['127.0.0.2/31'] }, {}, 401],
    [{ hexFrom: ['10.0.0.0/8'] }, { 'x-forwarded-for': '10.0.0.1' }, 401],
    [{ hexFrom: ['10.0.0.0/8'], trustProxy: true }, { 'x-forwarded-for': '10.0.0.1' }, 200],
    [{ hexFrom: ['10.0.0.0/8'], trustProxy: true }, { 'x-forwarded-for': '10.0.0.1, 192.0.2.1' }, 401],
    [{ hexFrom: ['127.0.0.0/8'] }, { authorization: 'Bearer wrong' }, 401],
    [{ hexFrom: ['127.0.0.0/8'] }, { origin: 'http://page.test' }, 403],
  ])('with %j, a request with %j gets %i', async (access, headers, status) => {
    await a.configure({ access: { token, ...access } });
    expect((await postHex(a, new Sample({ bare: true }), headers)).status).toBe(status);
  });

  test.each([
    ['10.0.0.0/33', token, /--hex-from "10.0.0.0\/33" must be an address/],
    ['producer.example', token, /must be an address/],
    ['10.0.0.0/8', '', /--hex-from needs DROPMESH_TOKEN/],
  ])('%s with the token %j is refused', async (networks, DROPMESH_TOKEN, cause) => {
    const args = ['node', '--name=a', '--mongo=mongodb://127.0.0.1:1', '--hex-from', networks];
    expect(await runDropmesh(args, { env: { DROPMESH_TOKEN } })).toEqual({
      code: 2,
      output: expect.stringMatching(cause),
    });
  });
});

test('get warns of a file that the Java producer may have padded, and of no other', async () => {
  const files = { padded: [512, true], short: [511, true], exact: [512, false] };
  for (const [filename, [size, bare]] of Object.entries(files)) {
    const file = new Sample({ filename, sizes: [size], bare });
    await (bare ? postHex(a, file) : a.store(file, 1));
  }
  await tickUntil([a], async () => expect((await a.files()).filter(({ sha256 }) => sha256)).toHaveLength(3));
  const { code, err } = await run(a, ['get', '--prefix=', '-o', workFolder()]);
  expect([code, err.match(/\w+(?=: if the Java producer)/g)]).toEqual([0, ['padded']]);
});

describe('the statistics', () => {
  const base = '/api/consumer/fragment/statistics';
  const minute = 60_000;
  const compact = (time) => new Date(time).toISOString().replace(/\D/g, '').slice(0, 14);
  const from = Math.floor(Date.now() / 1000) * 1000 - 95 * minute;
  const span = `${compact(from)}/${compact(from + 25 * minute)}/10`;

  test('lay their intervals from the start, with the empty ones, and end at now', async () => {
    const rows = [
      [-1000, 'p1', 'a', 100],
      [0, 'p1', 'a', 1],
      [10 * minute - 1000, 'p2', 'b', 2],
      [20 * minute, 'p3', 'b', 4],
      [30 * minute, 'p1', 'a', 100],
    ];
    await a.db
      .collection('stats')
      .insertMany(
        rows.map(([at, producer, consumer, count]) => ({ at: new Date(from + at), producer, consumer, count })),
      );
    expect(await a.json(`${base}/total/${span}`)).toEqual(
      [3, 0, 4].map((count, i) => ({
        startDate: compact(from + i * 10 * minute),
        endDate: compact(from + (i + 1) * 10 * minute),
        count,
      })),
    );
    const counts = async (path, node = a) => (await node.json(`${base}/${path}`)).map(({ count }) => count);
    expect(await counts(`total/${span}?filterProducers=p1,p3`)).toEqual([1, 0, 4]);
    expect(await counts(`total/${span}?filterProducers=p2&filterProducers=p3`)).toEqual([2, 0, 4]);
    expect(await counts(`total/${span}?filterProducers=`)).toEqual([3, 0, 4]);
    expect(await counts(`detailed/${span}?filterProducers=p1,p2&filterConsumers=b`)).toEqual([2, 0, 0]);
    expect(await counts(`total/${compact(from)}/22000101000000/60`)).toEqual([107, 0]);
    expect(await counts('total/22000101000000/22000102000000/60')).toEqual([]);
    await a.configure({ access: { token } });
    const limited = apiOf(a, await secretOf(a, 'lab', ['read'], { producers: ['p2'] }));
    expect(await counts(`total/${span}`, limited)).toEqual([2, 0, 0]);
  });

  test.each([
    '20260102000000/20260101000000/1',
    '20260101000000/20260102000000/0',
    '20261301000000/20270101000000/1',
    '20000101000000/20260101000000/1',
  ])('refuse %s', async (path) => {
    expect(await refusal(a.request(`${base}/total/${path}`))).toEqual([400, 'bad_request']);
  });
});
