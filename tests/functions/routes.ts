import { encodeBatch } from '../../shared/protocol/batch.ts';
import { locksService } from '../../shared/protocol/locks-service.ts';
import { meshService } from '../../shared/protocol/mesh-service.ts';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { envelope, cleanReport as report, Sample } from '../support/sample.ts';

export const file = new Sample({ producer: 'p1', filename: 'theirs/secret.txt', bare: true });
const { body: hex, checksum } = envelope(file.json(1));
const { id } = file;
const meshInputs = {
  describe: { id },
  compare: { after: '', through: null, digest: file.sha256 },
  exchange: { node: 'b', storeId: 'b', ids: [], entries: [] },
  offers: { node: 'b', ids: [] },
  checksums: { id, after: 0 },
  emitted: { type: 'index', ids: [] },
  pull: { wants: [] },
  verify: { wants: [] },
  states: { ids: [] },
  restore: { id, by: { key: null, address: null } },
  prove: { id },
  compareKeys: { digest: file.sha256 },
  exchangeKeys: { records: [], wanted: [] },
  audit: { scope: {}, limit: 1 },
  newest: { producer: 'p1', filenames: [] },
  runs: { limit: 1 },
  names: { limit: 1, withBehind: true },
};

const greeting = { node: 'a', service: 'mesh', method: 'greet', input: toMsgpack(null) };

const lockPath = '/locks/:node/:key{.+}';
const grant = { node: 'a', key: 'k', owner: 'me', fence: 1, leaseMs: 60_000 };

export const javaStats = ['total', 'detailed'].map(
  (kind) => `/api/consumer/fragment/statistics/${kind}/:from/:to/:minutes`,
);

/** The right that each route needs, and its status if it then refuses for another reason. DELETE is last, so that the others find the file. */
export const routes = [
  ['send', 'POST', '/ingest', file.json(1)],
  ['send', 'POST', '/ingest', Buffer.concat(encodeBatch([file.whole()]))],
  ['send', 'POST', '/files', 'whole'],
  ['send', 'POST', '/api/consumer/fragment/:md5', hex],
  ['send', 'POST', '/rpc/uploads/withdraw', toMsgpack(file.head)],
  ['send', 'POST', '/rpc/uploads/report', toMsgpack({ producer: 'p1', report })],
  ['send', 'POST', '/rpc/uploads/forget', toMsgpack({ producer: 'p1' })],
  [
    'send',
    'POST',
    '/rpc/uploads/check',
    toMsgpack({ producer: 'p1', files: [[file.head.filename, file.head.timestamp]], copies: 1 }),
  ],
  ...['/files', '/files/:id', '/files/:id/content', '/files/:id/fragments', '/changes', '/stats', '/status'].map(
    (path) => ['read', 'GET', path],
  ),
  ...['/', '/progress', '/metrics', '/openapi.json', '/search', '/events', '/usage'].map((path) => [
    'read',
    'GET',
    path,
  ]),
  [
    'send',
    'POST',
    '/rpc/uploads/find',
    toMsgpack({ producer: 'p1', files: [{ filename: file.head.filename, size: 1, mtime: 1 }] }),
  ],
  ['send', 'POST', '/runs', JSON.stringify({ path: 'secret.txt', timestamp: 1, size: 1, sha256: file.sha256 })],
  ...['/runs', '/changes/runs'].map((path) => ['read', 'GET', path]),
  ...['', '/files', '/SHA256SUMS'].map((end) => ['read', 'GET', `/runs/:id${end}`, undefined, 404]),
  ...javaStats.map((path) => ['read', 'GET', path]),
  ['read', 'HEAD', '/files/:id/content'],
  ['read', 'GET', '/tree/'],
  ['read', 'GET', '/tree/*'],
  ['read', 'GET', '/versions'],
  ['read', 'GET', '/archive'],
  ['read', 'POST', '/links', JSON.stringify({ file: id })],
  ['read', 'POST', '/rpc/mesh-files/read', toMsgpack({ ids: [id] })],
  ['full', 'POST', '/sync-receive', file.json(1)],
  ['full', 'POST', '/api/consumer/fragment/sync/:from/:md5', hex],
  ['admin', 'POST', '/sync-tick'],
  ...Object.keys(meshService.methods).map((name) => [
    'full',
    'POST',
    `/rpc/mesh/${name}`,
    toMsgpack(meshInputs[name] ?? null),
  ]),
  ['admin', 'POST', '/task-tick'],
  ['full', 'POST', '/rpc/mesh-calls/forward', toMsgpack(greeting)],
  ['full', 'POST', '/rpc/mesh-calls/enqueue', toMsgpack(greeting)],
  ['full', 'POST', '/rpc/mesh-calls/retry', toMsgpack({})],
  ['full', 'POST', '/rpc/mesh-calls/discard', toMsgpack({})],
  ['admin', 'POST', lockPath, '{"owner": "me"}'],
  ['admin', 'PUT', lockPath, '{"owner": "me", "fence": 1}'],
  ['read', 'GET', lockPath],
  ...Object.keys(locksService.methods).map((name) => ['full', 'POST', `/rpc/mesh-locks/${name}`, toMsgpack(grant)]),
  ['admin', 'DELETE', lockPath],
  ['full', 'POST', '/rpc/mesh-members/backlog'],
  ['full', 'POST', '/rpc/mesh-members/join', toMsgpack({ name: 'a', urls: ['http://127.0.0.1:1'], storeId: 'x' }), 409],
  ['full', 'POST', '/rpc/mesh-members/retire', toMsgpack({ name: 'x' }), 404],
  ['admin', 'POST', '/tasks', '{"type": "scrub"}'],
  ['read', 'GET', '/tasks'],
  ['read', 'GET', '/tasks/:id', undefined, 404],
  ['read', 'GET', '/tasks/:id/failures', undefined, 404],
  ['admin', 'PATCH', '/tasks/:id', '{}', 404],
  ['admin', 'POST', '/tasks/:id/retry', undefined, 404],
  ['admin', 'DELETE', '/tasks/:id', undefined, 404],
  ['read', 'GET', '/files/:id/proof'],
  ['admin', 'POST', '/keys', '{"name": "wide", "can": ["read"]}', 409],
  ['admin', 'GET', '/keys'],
  ['admin', 'DELETE', '/keys/:name', undefined, 404],
  ['admin', 'GET', '/audit'],
  ['delete', 'POST', '/files/:id/restore', undefined, 409],
  ['delete', 'DELETE', '/files/:id'],
];

const queries = {
  [`DELETE ${lockPath}`]: 'owner=me&fence=1',
  'GET /search': 'q=t',
  'GET /versions': `producer=p1&filename=${file.head.filename}`,
  'GET /archive': 'producer=p1&summary=true',
  'POST /runs': 'producer=p1&name=theirs',
  'GET /progress': `ids=${id}`,
  'GET /stats': 'by=producer',
  'POST /sync-receive': 'from=b',
  'POST /files': 'producer=p1&filename=whole.txt',
};

/** Makes the request of one row. */
export function callRoute(node, [, method, pattern, body], headers, taskId = id) {
  const values = { id: pattern.startsWith('/tasks') ? taskId : id, md5: checksum, from: 'b', name: 'theirs' };
  const path = pattern
    .replace(lockPath, '/locks/a/k')
    .replace(':from/:to/:minutes', '20260101000000/20260102000000/60')
    .replace('*', `p1/${file.head.filename}`)
    .replace(/:(\w+)/g, (_, name) => values[name]);
  const length = body === 'whole' && { 'content-length': String(body.length) };
  const query = queries[`${method} ${pattern}`] ?? '';
  return node.request(`${path}?${query}`, { method, body, headers: { ...headers, ...length } });
}
