import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { webhookSecret } from '../../shared/events/support.ts';
import { dropFile } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { reservePort } from '../../support/ports.ts';
import { until } from '../../support/wait.ts';
import { expectAccepted, rules, yamlFile } from './promtool.ts';

const dashboard = JSON.parse(readFileSync('infra/grafana-dashboard.json', 'utf8'));
const queries = dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
const namesIn = (text) => [...new Set(text.match(/\b(dropmesh|process)_\w+/g))];

let mesh: Mesh;
let outputs: string[];
let [hook, taken] = [undefined, 0];
beforeAll(async () => {
  // It takes the first message only, so that the outbox has a line too.
  hook = createServer((_, response) => response.writeHead(taken++ ? 503 : 204).end());
  await once(hook.listen(0, '127.0.0.1'), 'listening');
  hook.url = `http://127.0.0.1:${hook.address().port}`;
  mesh = await Mesh.start([freshDatabase(inject('mongoUri')), freshDatabase(inject('mongoUri'))], {
    flags: ['--webhook', hook.url],
    env: { DROPMESH_WEBHOOK_SECRET: webhookSecret },
  });
  const [folder, port] = [mesh.folder(), await reservePort()];
  // The nodes cannot share a folder, so one is started again with its own.
  await mesh.nodes[0].process.stop();
  mesh.nodes[0].process.args.push('--blobs', mesh.folder());
  const node = await mesh.nodes[0].start();
  mesh.watch(folder, { nodes: node.url, 'metrics-port': port });
  dropFile(folder, 'f', 'bytes');
  dropFile(folder, 'g', 'bytes');
  await mesh.converge(2);
  await until('there are rates', () =>
    node.taskTick().then(async () => (await node.json('/events')).channels[0].producedRate !== null),
  );
  await until('the watcher has reported', async () => (await node.status()).producers[0].reportedAt);
  // So that there is a problem to count.
  await node.withStore((db) => db.collection('outbox').updateMany({}, { $set: { createdAt: new Date(0) } }));
  const read = async (url) => (await fetch(`${url}/metrics`)).text();
  outputs = await Promise.all([node.url, `http://127.0.0.1:${port}`].map(read));
});
afterAll(() => mesh.close().then(() => hook.close()));

const series = () => namesIn(outputs.join('\n').replace(/^#.*/gm, ''));

test("promtool accepts a node's and a watcher's output", () => {
  for (const output of outputs) expectAccepted(['check', 'metrics'], output);
});

test('promtool accepts the sample configuration and its rules', () => {
  expectAccepted(['check', 'config', 'infra/prometheus.yml']);
});

test("promtool accepts the dashboard's queries", () => {
  const filled = queries.map((query) => query.replaceAll('$__rate_interval', '1m'));
  const group = { name: 'dashboard', rules: filled.map((expr, i) => ({ record: `query:${i}`, expr })) };
  expectAccepted(['check', 'rules', yamlFile({ groups: [group] })]);
});

test.each([
  ['the alerts', rules],
  ['the dashboard', queries.join(' ')],
])('every metric in %s is in real output', (_, text) => {
  expect(namesIn(text).length).toBeGreaterThan(10);
  expect(namesIn(text).filter((name) => !series().includes(name))).toEqual([]);
});

test('the manual lists the metrics that there are, and every alert', () => {
  const manual = readFileSync('docs/monitoring.md', 'utf8');
  const served = [...outputs.join('\n').matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
  expect(new Set(namesIn(manual))).toEqual(new Set(served));
  expect(new Set(manual.match(/Dropmesh[A-Z]\w+/g))).toEqual(new Set(rules.match(/Dropmesh[A-Z]\w+/g)));
});
