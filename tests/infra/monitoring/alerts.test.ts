import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { expectAccepted, rules, yamlFile } from './promtool.ts';

const requests = 'dropmesh_http_request_duration_seconds_count';

/** Two hours of a sound mesh, a value a minute. Node b has long had no report from p1, but node a has. */
const sound = {
  'up{job="dropmesh"}': '1x120',
  'up{job="something-else"}': '0x120',
  dropmesh_store_up: '1x120',
  dropmesh_store_full: '0x120',
  dropmesh_blobs_up: '1x118 0 0',
  'dropmesh_blobs_free_bytes{role="hot"}': '1000000-10x120',
  'dropmesh_blobs_free_bytes{role="cold"}': '1000000-10x120',
  dropmesh_free_bytes: '1000000-10x120',
  dropmesh_last_tick_age_seconds: '2x120',
  dropmesh_peer_up: '1x117 0 0 0',
  dropmesh_backlog_age_seconds: '30x120',
  [`${requests}{status="200"}`]: '0+100x120',
  [`${requests}{status="503"}`]: '0+1x120',
  dropmesh_files_short_age_seconds: '3x120',
  dropmesh_files_damaged: '0x120',
  dropmesh_files_conflicting: '0x120',
  'dropmesh_producer_report_age_seconds{producer="p1",instance="a"}': '5x120',
  'dropmesh_producer_report_age_seconds{producer="p1",instance="b"}': '9000+60x120',
  'dropmesh_producer_report_age_seconds{producer="retired"}': '700000+60x120',
  'dropmesh_producer_files{state="waiting"}': '9x120',
  'dropmesh_producer_files{state="stuck"}': '0x120',
  dropmesh_producer_error: '0x120',
  'dropmesh_problems{kind="behind"}': '_x117 1 1 1',
  dropmesh_outbox_parked: '0x120',
  dropmesh_outbox_waiting: '1000-5x120',
  dropmesh_watcher_free_bytes: '50x120',
  dropmesh_watcher_disk_bytes: '100x120',
};

const faults = [
  ['DropmeshProcessDown', { 'up{job="dropmesh"}': '0x120' }],
  ['DropmeshStoreDown', { dropmesh_store_up: '0x120', dropmesh_last_tick_age_seconds: '_x120' }],
  ['DropmeshStoreFull', { dropmesh_store_full: '1x120' }],
  [
    'DropmeshStoreFillingUp',
    { dropmesh_free_bytes: '1000000-1000x120', 'dropmesh_blobs_free_bytes{role="hot"}': '1000000-1000x120' },
  ],
  ['DropmeshBlobsAway', { dropmesh_blobs_up: '0x120', 'dropmesh_problems{kind="blobs-away"}': '1x120' }],
  ['DropmeshColdFillingUp', { 'dropmesh_blobs_free_bytes{role="cold"}': '1000000-1000x120' }],
  ['DropmeshNoTicks', { dropmesh_last_tick_age_seconds: '0+60x120' }],
  ['DropmeshNoTicks', { dropmesh_last_tick_age_seconds: '_x120' }],
  ['DropmeshPeerDown', { dropmesh_peer_up: '0x120' }],
  ['DropmeshBacklogOld', { dropmesh_backlog_age_seconds: '0+60x120' }],
  ['DropmeshRequestsFailing', { [`${requests}{status="503"}`]: '0+50x120' }],
  ...['behind', 'blobs-lost', 'blobs-unknown', 'task', 'undelivered', 'watcher-run'].map((kind) => [
    'DropmeshProblem',
    { [`dropmesh_problems{kind="${kind}"}`]: '1x120' },
  ]),
  ['DropmeshFilesShortOfCopies', { dropmesh_files_short_age_seconds: '0+60x120' }],
  ['DropmeshFilesDamaged', { dropmesh_files_damaged: '1x120' }],
  ['DropmeshFilesConflict', { dropmesh_files_conflicting: '1x120' }],
  ['DropmeshProducerSilent', { 'dropmesh_producer_report_age_seconds{producer="p1",instance="a"}': '0+60x120' }],
  ['DropmeshFilesStuck', { 'dropmesh_producer_files{state="stuck"}': '2x120' }],
  ['DropmeshFolderUnusable', { dropmesh_producer_error: '1x120' }],
  ['DropmeshMessagesParked', { dropmesh_outbox_parked: '1x120', 'dropmesh_problems{kind="parked"}': '1x120' }],
  ['DropmeshOutboxStuck', { dropmesh_outbox_waiting: '3x120' }],
  ['DropmeshDropDiskLow', { dropmesh_watcher_free_bytes: '5x120' }],
];

function expectFiring(alerts, changes) {
  const input_series = Object.entries({ ...sound, ...changes }).map(([series, values]) => ({ series, values }));
  const firing = {
    expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
    eval_time: '2h',
    exp_samples: alerts.map((name) => ({ labels: `{alertname="${name}"}`, value: 1 })),
  };
  const tests = [{ interval: '1m', input_series, promql_expr_test: [firing] }];
  expectAccepted(['test', 'rules', yamlFile({ rule_files: [resolve('infra/alerts.yml')], tests })]);
}

test('a sound mesh with short hiccups raises no alert', () => expectFiring([], {}));

test.each(faults)('%s, and no other alert, fires on %j', (alert, changes) => expectFiring([alert], changes));

test('every alert has a fault above', () => {
  expect(new Set(faults.map(([alert]) => alert))).toEqual(new Set(rules.match(/(?<=alert: )\w+/g)));
});
