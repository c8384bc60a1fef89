import { describe, expect, test } from 'vitest';
import { refusal, useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';

const [a, b] = useNodes('a', 'b');
const named = (filename, rest) => new Sample({ filename, ...rest });
const names = async (query) => (await a.files(query)).map(({ filename }) => filename).sort();

describe('GET /files', () => {
  test('has the same fields as GET /files/{id}', async () => {
    const file = named('run 1/scan.tif', { sizes: [5, 5] });
    await a.tick();
    await a.store(file, 2);
    const info = await a.info(file.id);
    expect(info).toEqual({
      id: file.id,
      producer: 'p1',
      filename: 'run 1/scan.tif',
      timestamp: '2021-08-27T10:10:51.550Z',
      uniqueFileName: 'run 1/scan.tif-1630059051550',
      size: 10,
      sha256: file.sha256,
      mtime: '2001-09-09T01:46:40.000Z',
      total: 2,
      state: 'complete',
      storedAt: expect.stringMatching(/Z$/),
      deletedAt: null,
      deletedBy: null,
      restorableUntil: null,
      restoredAs: null,
      restoredFrom: null,
      heldBy: ['a', 'b'],
    });
    expect(await a.json('/files')).toEqual({ files: [info], next: null, behind: null });
  });

  test('filters by producer, filename, prefix, q and state', async () => {
    const [gone, open] = [named('gone'), named('open', { sizes: [1, 1] })];
    await a.store([named('in/Ärger.txt'), named('in/b.txt', { producer: 'p2' }), named('out/in/b.txt'), gone]);
    await a.ingest([open.part(1)]);
    await a.delete(gone.id);
    expect(await names({ producer: '' })).toEqual(['in/b.txt', 'in/Ärger.txt', 'out/in/b.txt']);
    expect(await names({ producer: 'p2' })).toEqual(['in/b.txt']);
    expect(await names({ filename: 'in/b.txt' })).toEqual(['in/b.txt']);
    expect(await names({ prefix: 'in/' })).toEqual(['in/b.txt', 'in/Ärger.txt']);
    expect(await names({ prefix: 'in/', q: 'äRG' })).toEqual(['in/Ärger.txt']);
    expect(await names({ state: 'deleted' })).toEqual(['gone']);
    expect(await names({ state: 'receiving' })).toEqual(['open']);
  });

  test('takes a filename as data, never as a pattern or an operator', async () => {
    const odd = [
      '.*',
      'a+b (1) [x]{2}^$|?',
      'back\\E\\d',
      '$ne',
      '{"$gt":""}',
      '100% &q=#',
      'two\nlines',
      'e\u0301',
      '\u00e9',
    ];
    await a.store(odd.map((filename) => named(filename)));
    for (const name of odd) {
      const spellings = odd.filter((other) => other.normalize() === name.normalize());
      expect((await names({ q: name })).sort()).toEqual(spellings.sort());
      for (const filter of ['filename', 'prefix']) expect(await names({ [filter]: name })).toEqual([name]);
    }
  });

  test("orders and filters by this node's clock, not the producer's", async () => {
    const [first, second] = [named('first', { timestamp: 4e12 }), named('second', { timestamp: 0 })];
    await a.store([first, second]);
    await a.db.collection('files').updateOne({ _id: first.id }, { $set: { at: new Date('2020-05-05T12:00Z') } });
    expect((await a.files()).map(({ filename }) => filename)).toEqual(['second', 'first']);
    expect(await names({ since: '2020-05-05T12:00:00Z' })).toEqual(['first', 'second']);
    expect(await names({ since: '2020-05-06' })).toEqual(['second']);
  });

  test('pages show each file once, though all were stored at one moment and more arrive', async () => {
    const files = Sample.many(10);
    await a.store(files);
    const pages = [await a.json('/files?limit=5')];
    await a.store(Sample.many(3));
    pages.push(await a.json(`/files?limit=5&cursor=${pages[0].next}`));
    expect(pages[1].next).toBeNull();
    expect(pages.flatMap((page) => page.files.map(({ id }) => id)).sort()).toEqual(files.map(({ id }) => id).sort());
  });

  test('refuses bad parameters', async () => {
    for (const query of ['limit=0', 'limit=1001', 'limit=x', 'state=gone', 'since=yesterday', 'q=%00']) {
      expect(await refusal(a.request(`/files?${query}`))).toEqual([400, 'bad_request']);
    }
    expect(await refusal(a.request('/files?cursor=nonsense'))).toEqual([400, 'bad_cursor']);
  });
});

test('a node asks its peers before it answers 404, and says who did not answer', async () => {
  const file = new Sample({ sizes: [9, 9] });
  await b.store(file);
  expect(await a.info(file.id)).toMatchObject({ state: 'complete', heldBy: ['b'] });
  expect(await a.content(file.id)).toEqual(file.bytes);
  for (const id of [new Sample().id, 'nonsense'])
    expect(await refusal(a.request(`/files/${id}`))).toEqual([404, 'not_found']);
  b.down = true;
  await expect(a.info(file.id)).rejects.toThrow(/404.*b did not/);
});

test('GET /files/{id}/fragments pages in order of index', async () => {
  const file = new Sample({ sizes: Array(12).fill(3) });
  await a.store(file);
  const first = await a.json(`/files/${file.id}/fragments?limit=9`);
  const second = await a.json(`/files/${file.id}/fragments?limit=3&cursor=${first.next}`);
  expect([...first.fragments, ...second.fragments]).toMatchObject(
    file
      .whole()
      .fragments.map(({ index, checksum }) => ({ index, checksum, size: 3, creationDate: expect.any(String) })),
  );
  expect(second.next).toBeNull();
});
