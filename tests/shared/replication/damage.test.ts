import { describe, expect, test } from 'vitest';
import { refusal, tickUntil, useNodes } from '../../support/in-process.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { Sample } from '../../support/sample.ts';

const nodes = useNodes('a', 'b');
const [a, b] = nodes;
const second = (file) => ({ _id: new RegExp(`^${file.id}:0+2`) });

const harms = [
  ['a flipped bit in small bytes', { sizes: [50, 50, 50] }, (file) => flipStoredBit(a.db, file.id, 2)],
  ['a flipped bit in large bytes', { sizes: [20_000, 20_000, 9] }, (file) => flipStoredBit(a.db, file.id, 2)],
  [
    'a flipped bit in compressed bytes',
    { pieces: Array(3).fill(Buffer.alloc(40_000, 'text ')) },
    (file) => flipStoredBit(a.db, file.id, 2),
  ],
  [
    'a flipped bit in a file without a manifest',
    { sizes: [5, 50, 9], bare: true },
    (file) => flipStoredBit(a.db, file.id, 2),
  ],
  ['lost bytes', { sizes: [20_000, 20_000, 9] }, (file) => a.db.collection('blobs').deleteOne(second(file))],
  ['a lost record', { sizes: [50, 50, 50] }, (file) => a.db.collection('fragments').deleteOne(second(file))],
  [
    'a changed checksum',
    { sizes: [50, 50, 50] },
    (file) => a.db.collection('fragments').updateOne(second(file), { $set: { checksum: file.sha256 } }),
  ],
];

describe.each(harms)('no wrong byte is served after %s', (_name, shape, harm) => {
  test('a read takes the fragment from a peer, and repairs it', async () => {
    const file = new Sample(shape);
    await a.store(file, 2);
    await harm(file);
    expect(await a.contentHash(file.id)).toBe(file.sha256);
    b.down = true;
    expect(await a.contentHash(file.id)).toBe(file.sha256);
    expect((await a.info(file.id)).state).toBe('complete');
  });

  test('without a peer the read fails, and a later tick repairs it', async () => {
    const file = new Sample(shape);
    await a.store(file, 2);
    await harm(file);
    await expect(a.contentAlone(file.id)).rejects.toMatchObject({ code: 'damaged' });
    expect(await a.status()).toMatchObject({ damaged: [{ id: file.id }] });
    await tickUntil([a], async () => expect((await a.status()).damaged).toEqual([]));
    expect((await a.contentAlone(file.id)).equals(file.bytes)).toBe(true);
  });
});

test('a read that cannot start gets 503, and one that cannot finish breaks the connection', async () => {
  const [early, late] = Sample.many(2, { sizes: [200_000, 200_000] });
  await a.store([early, late]);
  await flipStoredBit(a.db, early.id, 1);
  await flipStoredBit(a.db, late.id, 2);
  expect(await refusal(fetch(`${a.url}/files/${early.id}/content`))).toEqual([503, 'damaged']);
  const response = await fetch(`${a.url}/files/${late.id}/content`);
  expect(response.status).toBe(200);
  await expect(response.arrayBuffer()).rejects.toThrow('terminated');
});

test('a copy that is known to be damaged is in no receipt until it is mended', async () => {
  const file = new Sample();
  await a.store(file, 2);
  await flipStoredBit(b.db, file.id);
  await expect(b.contentAlone(file.id)).rejects.toThrow('503');
  expect(await b.ingest([file.closing()])).toEqual([expect.not.objectContaining({ receipt: expect.anything() })]);
  expect((await a.ingest([file.closing()], 2))[0].receipt.stores).toHaveLength(2);
  expect(await b.contentAlone(file.id)).toEqual(file.bytes);
});

test('a tick never spreads damage, and mends it from the intact copy', async () => {
  const file = new Sample({ sizes: [50, 50] });
  await a.store(file);
  await flipStoredBit(a.db, file.id, 2);
  await a.tick();
  expect(await b.fragments(file.id)).toMatchObject([{ index: 1 }]);
  await b.ingest([file.part(2)]);
  await tickUntil(nodes, async () => {
    for (const node of nodes) expect(await node.files()).toHaveLength(1);
  });
  for (const node of nodes) expect(await node.contentAlone(file.id)).toEqual(file.bytes);
});

test('two copies that are damaged in different places mend each other', async () => {
  const file = new Sample({ sizes: [50, 50] });
  await a.store(file, 2);
  await Promise.all([flipStoredBit(a.db, file.id, 1), flipStoredBit(b.db, file.id, 2)]);
  await expect(a.contentAlone(file.id)).rejects.toThrow(/503.*damaged/);
  await expect(b.contentAlone(file.id)).rejects.toMatchObject({ code: 'damaged' });
  await tickUntil(nodes, async () => {
    for (const node of nodes) expect(await node.files()).toHaveLength(1);
  });
  for (const node of nodes) expect(await node.contentAlone(file.id)).toEqual(file.bytes);
});

describe('when stores took different bytes under one key', () => {
  const rounds = async (count) => {
    for (let round = 0; round < count; round++) for (const node of nodes) await node.tick();
  };

  test.each([
    ['some fragments', (rival) => rival.part(2)],
    ['every fragment', (rival) => rival.part(1, 2, 3)],
    ['another manifest', (rival) => rival.closing(2)],
    ['another total', (rival) => new Sample({ ...rival.head, sizes: [9, 9, 9, 9, 9] }).part(2, 5)],
  ])('a complete file replaces an incomplete copy with %s', async (_name, partOf) => {
    const file = new Sample({ sizes: [9, 20_000, 9] });
    await b.ingest([partOf(file.rival(2))]);
    await a.store(file);
    await tickUntil([b, a], async () => {
      for (const node of nodes) expect(await node.files()).toMatchObject([{ sha256: file.sha256 }]);
      for (const node of nodes) expect(await node.status()).toMatchObject({ conflicts: [], backlog: 0 });
    });
    for (const node of nodes) expect((await node.contentAlone(file.id)).equals(file.bytes)).toBe(true);
  });

  test.each([true, false])('two complete files are both kept, reported, and no work (bare: %s)', async (bare) => {
    const file = new Sample({ sizes: [9, 9], bare });
    const rival = file.rival(1, 2);
    await Promise.all([a.store(file), b.store(rival)]);
    await rounds(2);
    expect([await a.content(file.id), await b.content(file.id)]).toEqual([file.bytes, rival.bytes]);
    expect(await a.status()).toMatchObject({
      backlog: 0,
      conflicts: [{ id: file.id, peers: ['b'] }],
    });
    for (const node of nodes) expect(await node.tick()).toMatchObject({ sent: 0, swept: 0, mended: 0, more: false });
  });

  test.each([true, false])('neither a read nor a tick mends one version with the other (bare: %s)', async (bare) => {
    const file = new Sample({ sizes: [9, 9], bare });
    const rival = file.rival(1, 2);
    await Promise.all([a.store(file), b.store(rival)]);
    await rounds(2);
    await a.db.collection('fragments').deleteOne(second(file));
    const stored = () => a.db.collection('fragments').find().project({ checksum: 1, data: 1 }).toArray();
    const intact = await stored();
    expect(intact).toHaveLength(1);
    await expect(a.content(file.id)).rejects.toMatchObject({ code: 'damaged' });
    expect(await stored()).toEqual(intact);
    await rounds(2);
    expect(await stored()).toEqual(intact);
    await expect(a.content(file.id)).rejects.toMatchObject({ code: 'damaged' });
    expect(await a.status()).toMatchObject({ damaged: [{ id: file.id }] });
    expect(await b.content(file.id)).toEqual(rival.bytes);
  });

  test("a gap that the other version's backlog fills leaves the copy damaged, and no mixture is served", async () => {
    const file = new Sample({ sizes: [9, 9], bare: true });
    const rival = file.rival(1, 2);
    await Promise.all([a.store(file), b.store(rival)]);
    await a.db.collection('fragments').deleteOne(second(file));
    await expect(a.content(file.id)).rejects.toMatchObject({ code: 'damaged' });
    await rounds(2);
    expect(await a.fragments(file.id)).toMatchObject([{ index: 1 }, { index: 2 }]);
    expect(await a.status()).toMatchObject({ damaged: [{ id: file.id }], conflicts: [{ id: file.id }] });
    expect(await a.content(file.id)).toEqual(rival.bytes);
    await expect(a.contentAlone(file.id)).rejects.toThrow(/409.*incomplete/);
  });

  test('a damaged copy serves no byte of the other version while it is still incomplete', async () => {
    const file = new Sample({ sizes: [9, 9, 9], bare: true });
    await a.store(file);
    await a.db.collection('fragments').deleteMany({ _id: /[23]$/ });
    expect((await a.post('/sync-receive?from=b', file.rival(2).json(2))).ok).toBe(true);
    expect(await a.fragments(file.id)).toMatchObject([{ index: 1 }, { index: 2 }]);
    const response = a.request(`/files/${file.id}/content`, { headers: { range: 'bytes=9-17' } });
    expect(await refusal(response)).toEqual([409, 'incomplete']);
  });
});

describe.each([
  ['size', { size: 51 }],
  ['checksum', { checksum: '0'.repeat(64) }],
])('a damaged %s that a request for a receipt meets first', (_field, $set) => {
  test.for([50, 20_000])('is a gap and no conflict, and the fragment of %i bytes mends it', async (size) => {
    const file = new Sample({ sizes: [size, size, size] });
    await a.store(file);
    await a.db.collection('fragments').updateOne(second(file), { $set });
    const { manifest } = file.whole();
    expect(await a.ingest([{ ...file.part(2), fragments: [], manifest }])).toMatchObject([{ missing: [[2, 2]] }]);
    expect(await a.ingest([{ ...file.part(2), manifest }])).toMatchObject([{ receipt: { sha256: file.sha256 } }]);
    expect(await a.contentHash(file.id)).toBe(file.sha256);
  });
});
