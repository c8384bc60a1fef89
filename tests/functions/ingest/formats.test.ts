import { describe, expect, test } from 'vitest';
import { createFiles } from '../../../functions/files/index.ts';
import { createIngest } from '../../../functions/ingest/index.ts';
import { createSyncReceive } from '../../../functions/sync-receive/index.ts';
import { encodeBatch } from '../../../shared/protocol/batch.ts';
import { refusal, useNodes } from '../../support/in-process.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { envelope, Sample } from '../../support/sample.ts';

const [a] = useNodes('a');

const doors = {
  ingest: { create: createIngest, native: '/ingest', hex: '/api/consumer/fragment', from: null },
  'sync-receive': {
    create: createSyncReceive,
    native: '/sync-receive?from=old%20one',
    hex: '/api/consumer/fragment/sync/old%20one',
    from: 'old one',
  },
};

const formats = {
  'JSON fragments': (door, file, index) => [door.native, file.json(index)],
  'hex envelopes': (door, file, index) => {
    const { body, checksum } = envelope(file.json(index));
    return [`${door.hex}/${checksum}`, body];
  },
  'binary batches': (door, file, index) => [door.native, Buffer.concat(encodeBatch([file.part(index)]))],
};

describe.each(Object.entries(doors))('the %s function alone', (_name, door) => {
  test.each(Object.entries(formats))('takes a file as %s, shuffled and with repeats', async (_format, encode) => {
    const app = door.create(a.context);
    const file = new Sample({ sizes: [512, 20_000, 0, 7], bare: true });
    for (const index of [4, 2, 4, 1, 2, 3, 1]) {
      const [path, body] = encode(door, file, index);
      expect((await app.request(path, { method: 'POST', body })).status).toBe(200);
    }
    const content = await createFiles(a.context).request(`/files/${file.id}/content`);
    expect(Buffer.from(await content.arrayBuffer()).equals(file.bytes)).toBe(true);
    expect((await a.fragments(file.id)).map((fragment) => fragment.syncedFromConsumer)).toEqual(
      Array(4).fill(door.from),
    );
  });
});

test('the three formats name one file and one fragment', async () => {
  const file = new Sample({ sizes: [10, 10, 10], bare: true });
  for (const [i, encode] of Object.values(formats).entries()) await a.post(...encode(doors.ingest, file, i + 1));
  expect(await a.files()).toMatchObject([
    { id: file.id, size: 30, uniqueFileName: `${file.head.filename}-1630059051550` },
  ]);
  expect(await a.content(file.id)).toEqual(file.bytes);
});

test('numbers, time zones and the case of hex do not change which fragment is meant', async () => {
  const file = new Sample({ pieces: [Buffer.from([0xab, 0xcd]), Buffer.from([1])], bare: true });
  const spellings = [
    { total: 2, index: 1 },
    { timestamp: 1630059051550 },
    { timestamp: '1630059051550' },
    { timestamp: '2021-08-27T12:10:51.550+02:00' },
    { text: 'abcd' },
    { checksum: JSON.parse(file.json(1)).payload.metadata.checksum.toLowerCase() },
  ];
  for (const changes of spellings) {
    const reply = await a.json('/ingest', { method: 'POST', body: file.json(1, changes) });
    expect(reply.files).toEqual([{ id: file.id, state: 'receiving' }]);
  }
  expect(await a.storedPieces()).toBe(1);
});

test('a hex envelope is answered with exactly OK or KO', async () => {
  const file = new Sample({ bare: true });
  const post = (sample) => a.post(...formats['hex envelopes'](doors.ingest, sample, 1));
  expect(await (await post(file)).text()).toBe('OK');
  const refused = await post(file.rival(1));
  expect([refused.status, await refused.text()]).toEqual([409, 'KO']);
  expect(refused.headers.get('dropmesh-error')).toMatch(/^conflict: /);
});

test('an empty file is one empty fragment, and text is stored compressed', async () => {
  const [empty, text] = [new Sample({ sizes: [0] }), new Sample({ pieces: [Buffer.alloc(500_000, 'a log line\n')] })];
  await a.store([empty, text]);
  expect(await a.content(empty.id)).toHaveLength(0);
  expect(await a.contentHash(text.id)).toBe(text.sha256);
  const record = await a.db.collection('fragments').findOne({ size: 500_000 });
  expect(record.length).toBeLessThan(50_000);
});

describe.each([100, 40_000])('every write can be repeated (fragments of %i bytes)', (size) => {
  test('the same bytes are stored once; other bytes get 409 and leave nothing', async () => {
    const file = new Sample({ sizes: [size], bare: true });
    await a.post('/ingest', file.json(1));
    const pieces = await a.storedPieces();
    expect((await a.post('/ingest', file.json(1))).status).toBe(200);
    expect(await refusal(a.post('/ingest', file.rival(1).json(1)))).toEqual([409, 'conflict']);
    expect(await refusal(a.post('/sync-receive?from=b', file.rival(1).json(1)))).toEqual([409, 'conflict']);
    expect(await a.storedPieces()).toBe(pieces);
    expect(await a.contentHash(file.id)).toBe(file.sha256);
  });

  test('of racing writers with two versions, exactly those of the stored version are told OK', async () => {
    const file = new Sample({ sizes: [size, size], bare: true });
    const versions = [file, file.rival(1)];
    await a.ingest([file.part(2)]);
    const racers = Array.from({ length: 12 }, (_, i) => versions[i % 2]);
    const outcomes = await Promise.all(racers.map((racer) => a.ingest([racer.part(1)])));
    const stored = await a.contentHash(file.id);
    expect(versions.map((version) => version.sha256)).toContain(stored);
    const expected = racers.map((racer) => (racer.sha256 === stored ? undefined : 'conflict'));
    expect(outcomes.map(([{ error }]) => error?.code)).toEqual(expected);
    expect(await a.storedPieces()).toBe(size === 100 ? 2 : 4);
  });

  test('a repeat replaces stored bytes that are damaged', async () => {
    const file = new Sample({ sizes: [size] });
    await a.store(file);
    await flipStoredBit(a.db, file.id);
    await a.store(file);
    expect(await a.contentHash(file.id)).toBe(file.sha256);
  });
});

test('fragments that race to finish a file complete it, once', async () => {
  const file = new Sample({ sizes: Array(40).fill(50), bare: true });
  await Promise.all(file.pieces.map((_, i) => a.ingest([file.part(i + 1)])));
  expect(await a.content(file.id)).toEqual(file.bytes);
  expect((await a.json('/changes')).changes).toHaveLength(1);
});

test('lone fragments that share a write each get their own answer', async () => {
  const files = Sample.many(20, { bare: true });
  await a.store(files.filter((_, i) => i % 2).map((file) => file.rival(1)));
  const responses = await Promise.all(files.map((file) => a.post('/ingest', file.json(1))));
  expect(responses.map(({ status }) => status)).toEqual(files.map((_, i) => (i % 2 ? 409 : 200)));
});

test('one bad file in a batch does not fail its neighbours', async () => {
  const [first, taken, deleted, gappy, last] = Sample.many(5, { sizes: [10, 10] });
  await a.store([taken.rival(2), deleted]);
  await a.delete(deleted.id);
  const outcomes = await a.ingest([first.whole(), taken.whole(), deleted.whole(), gappy.closing(2), last.whole()]);
  expect(outcomes.map(({ error, receipt }) => error?.code ?? receipt.sha256)).toEqual([
    first.sha256,
    'conflict',
    'deleted',
    'incomplete',
    last.sha256,
  ]);
  expect(await a.content(last.id)).toEqual(last.bytes);
});
