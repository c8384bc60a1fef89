import { Validator } from '@seriousme/openapi-schema-validator';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect, test } from 'vitest';
import { batchType, encodeBatch } from '../../shared/protocol/batch.ts';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { stall, useNodes } from '../support/in-process.ts';
import { cleanReport, envelope, Sample } from '../support/sample.ts';

const [a, b] = useNodes('a', 'b');

function operationsOf({ paths }) {
  return Object.entries(paths).flatMap(([path, item]) =>
    Object.entries(item).map(([method, operation]) => ({ ...operation, method: method.toUpperCase(), path })),
  );
}

/** Closes every object, so that a field which the document lacks is a failure too. */
function checker({ components }) {
  const close = (_, node) => (node?.properties ? { ...node, additionalProperties: false } : node);
  const ajv = new Ajv2020({ strict: false, validateSchema: false, code: { optimize: false } });
  ajv.addSchema(JSON.parse(JSON.stringify({ components }), close), 'api');
  return (schema, value) => (ajv.validate(schema.$ref ? `api${schema.$ref}` : schema, value) ? [] : ajv.errors);
}

test('the document is valid OpenAPI 3.1, and each path declares its parameters', async () => {
  const document = await a.json('/openapi.json');
  const validator = new Validator();
  expect(await validator.validate(document)).toEqual({ valid: true });
  expect(validator.version).toBe('3.1');
  const ajv = new Ajv2020();
  for (const [name, schema] of Object.entries(document.components.schemas))
    expect(ajv.validateSchema(schema), name).toBe(true);
  for (const { path, parameters = [] } of operationsOf(document)) {
    const declared = parameters.filter((parameter) => parameter.in === 'path').map(({ name }) => `{${name}}`);
    expect(declared).toEqual(path.match(/\{\w+\}/g) ?? []);
  }
});

test('it has every route that a node serves, and no other', async () => {
  const described = operationsOf(await a.json('/openapi.json')).flatMap(({ method, path, parameters }) => {
    const calls = parameters?.find(({ name }) => name === 'method')?.schema.enum ?? [''];
    return calls.map(
      (call) =>
        `${method} ${path
          .replace('{method}', call)
          .replace(/\{\w+\}\/\{path\}/, '*')
          .replace(/\{(\w+)\}/g, ':$1')}`,
    );
  });
  const served = a.app.routes
    .filter(({ method }) => method !== 'ALL')
    .map(({ method, path }) => `${method} ${path.replace('{.+}', '')}`);
  expect(described.sort()).toEqual([...new Set(served)].sort());
});

test('the limits and required parameters that it states are those of the route', async () => {
  const { get, post } = (await a.json('/openapi.json')).paths['/files'];
  const { maximum } = get.parameters.find(({ name }) => name === 'limit').schema;
  expect((await a.request(`/files?limit=${maximum}`)).status).toBe(200);
  expect((await a.request(`/files?limit=${maximum + 1}`)).status).toBe(400);
  const required = post.parameters.filter(({ required }) => required).map(({ name }) => `${name}=x`);
  expect(required.toSorted()).toEqual(['filename=x', 'producer=x']);
  const statusWith = async (query) =>
    (await a.post(`/files?${query.join('&')}`, 'x', { 'content-length': '1' })).status;
  expect(await statusWith(required)).toBe(201);
  for (const left of required) expect(await statusWith(required.filter((pair) => pair !== left))).toBe(400);
});

test('real replies of every operation fit what it describes', async () => {
  await a.configure({ trashMs: 60_000 });
  const document = await a.json('/openapi.json');
  const operations = operationsOf(document);
  const misfits = checker(document);
  const untried = new Set(operations);
  async function call(status, line, body, headers) {
    const [method, url] = line.split(' ');
    const takes = ({ path }) =>
      new RegExp(`^${path.replace('{path}', '.*').replace(/\{\w+\}/g, '[^/]+')}(\\?|$)`).test(url);
    const operation = operations.find((candidate) => candidate.method === method && takes(candidate));
    const response = await a.request(url, { method, body, headers });
    expect(response.status, line).toBe(status);
    const { content = {} } = operation.responses[response.ok ? status : 'default'];
    const type = response.headers.get('content-type')?.split(';')[0];
    expect(
      Object.keys(content).filter((one) => !type || one === type),
      line,
    ).toEqual(type ? [type] : []);
    if (type === 'application/json') expect(misfits(content[type].schema, await response.json())).toEqual([]);
    if (response.ok) untried.delete(operation);
  }

  const [whole, partial, disputed] = Sample.many(3, { sizes: [9, 9] });
  const bare = new Sample({ bare: true });
  const { schema } = document.paths['/ingest'].post.requestBody.content['application/json'];
  expect(misfits(schema, JSON.parse(bare.json(1)))).toEqual([]);
  expect(misfits(schema, JSON.parse(bare.json(1, { total: 'x' })))).not.toEqual([]);

  await b.store(disputed.rival(1));
  const batch = Buffer.concat(encodeBatch([whole.whole(), partial.closing(1), disputed.whole()]));
  await call(200, 'POST /ingest?copies=2', batch, { 'content-type': batchType });
  await call(200, 'POST /sync-receive?from=b', bare.json(1));
  const { body, checksum } = envelope(bare.json(1));
  await call(200, `POST /api/consumer/fragment/${checksum}`, body);
  await call(200, `POST /api/consumer/fragment/sync/b/${checksum}`, body);
  await call(400, 'POST /api/consumer/fragment/0', body);
  for (const kind of ['total', 'detailed'])
    await call(200, `GET /api/consumer/fragment/statistics/${kind}/20260101000000/20260102000000/60`);
  await call(201, 'POST /files?producer=curl&filename=f', 'x', { 'content-length': '1' });
  const report = { ...cleanReport, stuck: 1, problems: [{ filename: 'f', state: 'stuck', reason: 'locked' }] };
  await call(200, 'POST /rpc/uploads/report', toMsgpack({ producer: 'p1', report }));
  await call(200, 'POST /rpc/mesh/greet', toMsgpack(null));

  await call(200, 'POST /rpc/mesh-calls/retry', toMsgpack({}));
  await call(200, 'POST /task-tick');
  await call(200, 'POST /rpc/mesh-files/read', toMsgpack({ ids: [] }));
  await call(200, 'POST /rpc/mesh-members/backlog');
  await call(200, 'POST /rpc/mesh-locks/show', toMsgpack({ node: 'a', key: 'k' }));
  await call(200, 'POST /locks/b/k', '{"owner": "me"}');
  await call(409, 'POST /locks/b/k', '{"owner": "you"}');
  await call(200, 'PUT /locks/b/k', '{"owner": "me", "fence": 1}');
  await call(200, 'GET /locks/b/k');
  await call(200, 'DELETE /locks/b/k?owner=me&fence=1');

  await call(201, 'POST /tasks', '{"type": "scrub", "every": "1h"}');
  const task = `/tasks/${(await a.json('/tasks')).tasks[0].id}`;
  await call(200, `PATCH ${task}`, '{"concurrency": 1}');
  for (const line of [`DELETE ${task}`, `POST ${task}/retry`, 'GET /tasks', `GET ${task}`, `GET ${task}/failures`])
    await call(200, line);

  const held = stall(b);
  const tick = call(200, 'POST /sync-tick');
  await held.reached;
  await call(200, 'POST /sync-tick');
  held.release();
  await tick;

  await call(200, `GET /files/${whole.id}/content`);
  await call(206, `GET /files/${whole.id}/content`, undefined, { range: 'bytes=0-1' });
  await call(200, `GET /files/${whole.id}/fragments?limit=1`);
  await call(200, `GET /files/${whole.id}/proof`);
  for (const path of ['', 'p1/', 'curl/f']) await call(200, `GET /tree/${path}`);
  for (const path of [
    'versions?producer=curl&filename=f',
    'archive?producer=curl',
    'archive?producer=curl&summary=true',
  ])
    await call(200, `GET /${path}`);
  await call(201, 'POST /links', JSON.stringify({ file: whole.id }));
  await call(200, `GET ${(await a.json('/links', { method: 'POST', body: JSON.stringify({ file: whole.id }) })).path}`);
  await call(204, `DELETE /files/${whole.id}`);
  await call(200, `POST /files/${whole.id}/restore`);
  await call(410, `GET /files/${whole.id}/content`);
  await call(
    201,
    'POST /runs?producer=p1&name=r',
    JSON.stringify({ path: 'x', timestamp: 1, size: 1, sha256: whole.sha256 }),
  );
  const run = `/runs/${(await a.json('/runs')).runs[0].id}`;
  for (const path of ['/runs', run, `${run}/files`, `${run}/SHA256SUMS`, '/changes/runs'])
    await call(200, `GET ${path}`);
  const reads = ['/files?limit=2', '/files?state=receiving', `/files/${whole.id}`, '/changes', '/status', '/stats'];
  reads.push('/stats?by=producer&top=1', `/progress?ids=${partial.id}`, '/', '/search?q=f', '/events', '/usage');
  for (const path of [...reads, '/health', '/metrics', '/openapi.json']) await call(200, `GET ${path}`);

  await a.configure({ access: { token: 'full' } });
  const full = { authorization: 'Bearer full' };
  await call(201, 'POST /keys', '{"name": "k", "can": ["read"], "prefix": "d/", "expires": "1d"}', full);
  for (const line of ['GET /keys', 'DELETE /keys/k', 'GET /audit', 'GET /session'])
    await call(200, line, undefined, full);
  for (const line of ['POST /session', 'DELETE /session']) await call(204, line, undefined, full);
  expect([...untried].map(({ operationId }) => operationId)).toEqual([]);
});
