import { describe, expect, test } from 'vitest';
import { limits } from '../../shared/base/limits.ts';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
import { refusal, useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { cleanReport, Sample } from '../support/sample.ts';

const [a] = useNodes('a');
const ago = (ms) => new Date(Date.now() - ms);

test('/health says ok and nothing else', async () => {
  expect(await a.json('/health')).toEqual({ status: 'ok' });
});

describe('/status', () => {
  test('describes the store, and a peer that was never called', async () => {
    await a.configure({ peers: [{ name: 'b', url: a.url }] });
    await a.store(new Sample({ sizes: [50_000, 9] }));
    const status = await a.json('/status?scope=node');
    expect(status).toEqual({
      name: 'a',
      trash: { files: 0, bytes: 0 },
      storeId: expect.stringMatching(/^[\w-]{36}$/),
      now: expect.stringMatching(/Z$/),
      behind: { cause: 'new', message: 'node a is behind: it has not compared its files with b yet' },
      findings: [expect.objectContaining({ kind: 'ticks' }), expect.objectContaining({ kind: 'copies' })],
      lastSync: null,
      backlog: 2,
      full: false,
      storedBytes: expect.toSatisfy((bytes) => bytes > 50_000),
      freeBytes: expect.toSatisfy((bytes) => bytes > 0),
      minFreeBytes: 0,
      places: [],
      leftInMongo: false,
      lostBytes: false,
      majority: 2,
      retired: [],
      peers: [
        {
          name: 'b',
          url: a.url,
          urls: [a.url],
          enabled: true,
          storeId: null,
          healthy: null,
          lastSeen: null,
          lastError: null,
          backlog: 2,
          protocol: null,
          abilities: [],
        },
      ],
      producers: [{ name: 'p1', lastSeen: expect.any(String), reportedAt: null, safeToWipe: 'unknown' }],
      refill: { filesLeft: 0, filesMissing: 0, overdue: false },
      filesShortOfCopies: 1,
      idleUploads: [],
      countLimit: 10_000,
      damaged: [],
      conflicts: [],
      outbox: [],
      parked: [],
      troubledTasks: [],
      warnings: [],
    });
    await a.tick();
    expect((await a.status()).warnings).toContain(`the node at ${a.url} is named a, not b`);
  });

  test('lists an upload that nobody adds to, and not one that is still growing', async () => {
    const [idle, growing] = Sample.many(2, { sizes: [9, 9, 9] });
    await a.ingest([idle.part(1), growing.part(1)]);
    await a.db.collection('files').updateMany({}, { $set: { at: ago(2 * limits.idleUploadMs) } });
    await a.db.collection('fragments').updateMany({}, { $set: { creationDate: ago(2 * limits.idleUploadMs) } });
    await a.ingest([growing.part(2)]);
    expect((await a.status()).idleUploads).toEqual([{ id: idle.id, producer: 'p1', filename: idle.head.filename }]);
  });

  test('lists a damaged file, however many older uploads are unfinished', async () => {
    const file = new Sample();
    await a.ingest(Sample.many(limits.listedProblems, { sizes: [1, 1] }).map((upload) => upload.part(1)));
    await a.store(file);
    await flipStoredBit(a.db, file.id);
    await a.request(`/files/${file.id}/content`);
    expect((await a.status()).damaged).toMatchObject([{ id: file.id }]);
  });

  test('calls a site safe to wipe only after a recent, complete scan with nothing left', async () => {
    const clean = { ...cleanReport, scanAgeMs: 5 };
    const verdict = async () => (await a.status()).producers[0].safeToWipe;
    const after = (changes) =>
      a.post('/rpc/uploads/report', toMsgpack({ producer: 'p1', report: { ...clean, ...changes } })).then(verdict);
    for (const count of ['waiting', 'sending', 'held', 'stuck', 'skipped'])
      expect(await after({ [count]: 1 })).toBe('no');
    expect(await after({ error: 'the folder is gone' })).toBe('no');
    expect(await after({ scanAgeMs: null })).toBe('unknown');
    expect(await after({ scanAgeMs: 2 * limits.reportStaleMs })).toBe('unknown');
    expect(await after({ kept: 3 })).toBe('yes');
    await a.db.collection('reports').updateMany({}, { $set: { at: ago(2 * limits.reportStaleMs) } });
    expect(await verdict()).toBe('unknown');
  });

  test('does not take kept files for checked if one was deleted while the report may have been on its way', async () => {
    const file = new Sample();
    await a.store(file);
    await a.delete(file.id);
    const from = { host: 'h', path: '/drop', startId: 's', revision: 1, uptimeMs: 1, stopped: false };
    await a.post('/rpc/uploads/report', toMsgpack({ producer: 'p1', report: { ...cleanReport, kept: 1 }, from }));
    const { at } = await a.db.collection('reports').findOne();
    const ifDeleted = async (msBefore) => {
      await a.db.collection('files').updateOne({ _id: file.id }, { $set: { at: new Date(at - msBefore) } });
      return (await a.status()).producers[0].safeToWipe;
    };
    expect([await ifDeleted(limits.probeMs), await ifDeleted(limits.probeMs + 1)]).toEqual(['unknown', 'yes']);
  });
});

describe('/stats', () => {
  test('counts each fragment once, by producer and by the node it came through', async () => {
    const file = new Sample({ sizes: [9, 9, 9] });
    await a.store(file);
    await a.store(file);
    await a.postBatch([new Sample({ producer: 'p2' }).whole()], '/sync-receive?from=b');
    const total = async (query) => (await a.json(`/stats?${query}`)).reduce((sum, { count }) => sum + count, 0);
    const queries = ['', 'producer=p1', 'consumer=b', 'consumer=a', 'producer=p1&consumer=b'];
    expect(await Promise.all(queries.map(total))).toEqual([4, 3, 1, 3, 0]);
  });

  test('groups by interval, and takes both forms of date', async () => {
    // In the future, where the index that expires old counts cannot take them.
    const rows = ['10:00:00', '10:00:59', '10:01:00', '11:30:00'].map((time) => {
      return { at: new Date(`2200-03-01T${time}Z`), producer: 'p1', consumer: 'a', count: 2 };
    });
    await a.db.collection('stats').insertMany(rows);
    expect(await a.json('/stats?from=22000301100000&to=2200-03-01T12:01:00+02:00')).toEqual([
      { startDate: '22000301100000', endDate: '22000301100100', count: 4 },
      { startDate: '22000301100100', endDate: '22000301100200', count: 2 },
    ]);
    expect(await a.json('/stats?from=22000301100001&to=2200-03-02&interval=1h')).toEqual([
      { startDate: '22000301100000', endDate: '22000301110000', count: 4 },
      { startDate: '22000301110000', endDate: '22000301120000', count: 2 },
    ]);
  });

  test('refuses bad parameters', async () => {
    for (const query of ['interval=60', 'interval=1500ms', 'from=20261301000000', 'from=2026-02-02&to=2026-02-01']) {
      expect(await refusal(a.request(`/stats?${query}`))).toEqual([400, 'bad_request']);
    }
  });
});
