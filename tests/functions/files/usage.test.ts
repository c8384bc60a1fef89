import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { refusal, useNodes } from '../../support/in-process.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { Sample } from '../../support/sample.ts';
import { clientOf } from '../services/support.ts';

const [a, b] = useNodes('a', 'b');
const sized = (filename, size, rest) => new Sample({ filename, pieces: [Buffer.alloc(size)], ...rest });
const page = (query = {}, node = a) => node.json(`/usage?${new URLSearchParams(query)}`);
const brief = ({ rows }) => rows.map(({ name, stored }) => [name, stored.files, stored.bytes]);
const rowsOf = async (query) => brief(await page(query));
const none = { files: 0, bytes: 0, unsized: 0 };
const trash = { files: 0, bytes: 0 };

test('counts every version by its plain size, for each producer, and no deleted file', async () => {
  const gone = sized('gone', 7, { producer: 'p3' });
  await a.tick();
  await a.store([sized('f', 50_000), sized('f', 1, { timestamp: 1 }), sized('d/f', 0, { producer: '$p2' }), gone]);
  await a.delete(gone.id);
  expect(await page()).toEqual({
    by: 'producer',
    rows: [
      { name: '$p2', stored: { files: 1, bytes: 0 }, unfinished: none, trash },
      { name: 'p1', stored: { files: 2, bytes: 50_001 }, unfinished: none, trash },
    ],
    total: { stored: { files: 3, bytes: 50_001 }, unfinished: none, trash },
    behind: null,
    next: null,
  });
  expect(await page({ prefix: 'gone' })).toMatchObject({ rows: [], total: { stored: { files: 0, bytes: 0 } } });
});

test('with a producer or a prefix, the rows are the folders one level below', async () => {
  const sizes = { top: 1, 'in/f': 2, 'in/x/f': 4, 'in/x/y/f': 8, 'in-old/f': 16, 'in.txt': 32, 'out/in/f': 64 };
  await a.store(Object.entries(sizes).map(([name, size]) => sized(name, size)));
  await a.store(sized('in/x/f', 128, { producer: '$p2' }));
  expect(await rowsOf({ producer: 'p1' })).toEqual([
    ['', 2, 33],
    ['in-old/', 1, 16],
    ['in/', 3, 14],
    ['out/', 1, 64],
  ]);
  expect(await rowsOf({ prefix: 'in/' })).toEqual([
    ['in/', 1, 2],
    ['in/x/', 3, 140],
  ]);
  expect(await rowsOf({ prefix: 'in' })).toEqual([
    ['in', 1, 32],
    ['in-old/', 1, 16],
    ['in/', 4, 142],
  ]);
  expect(await rowsOf({ prefix: 'in/', producer: '$p2' })).toEqual([['in/x/', 1, 128]]);
  expect(await rowsOf({ prefix: './in/' })).toEqual([]);
  expect(await page({ prefix: '', producer: '' })).toMatchObject({ by: 'producer' });
});

test('takes a prefix as text, never as a pattern or an operator', async () => {
  const odd = [
    '.*',
    'a+b (1) [x]{2}^$|?',
    'b\\E\\d',
    '$filename',
    '100% &q=#',
    'x\ny',
    'e\u0301',
    '\u00e9',
    '😀',
    './',
    '/',
  ];
  await a.store(odd.flatMap((start, i) => [sized(`${start}ü`, i), sized(`${start}ü/f`, 100 + i)]));
  for (const [i, prefix] of odd.entries()) {
    expect(await rowsOf({ prefix })).toEqual([
      [prefix, 1, i],
      [`${prefix}ü/`, 1, 100 + i],
    ]);
  }
});

test('shows unfinished uploads apart, and a damaged copy as stored', async () => {
  const [damaged, announced, begun] = [5, 10, 20].map((size) => new Sample({ sizes: [size, size] }));
  await a.store(damaged);
  await a.ingest([announced.closing(1), begun.part(1)]);
  await flipStoredBit(a.db, damaged.id);
  await expect(a.content(damaged.id)).rejects.toThrow();
  expect(await a.info(damaged.id)).toMatchObject({ state: 'receiving' });
  for (const query of [{}, { producer: 'p1' }, { prefix: 'file' }]) {
    expect((await page(query)).total).toEqual({
      stored: { files: 1, bytes: 10 },
      unfinished: { files: 2, bytes: 20, unsized: 1 },
      trash,
    });
  }
});

describe('in a store of many steps', () => {
  const count = 3 * limits.usageStepFiles;

  /** Records alone, of 3 bytes each. Seven share each time, so that a step ends among equals. The last is unfinished. */
  async function fill(nameOf) {
    const docs = Array.from({ length: count }, (_, i) => {
      const at = new Date(Math.floor(i / 7));
      const state = i === count - 1 ? { state: 'receiving' } : { state: 'complete', storedAt: at };
      return {
        _id: String(i).padStart(32, '0'),
        producer: 'p1',
        filename: nameOf(i),
        at,
        manifest: { size: 3 },
        ...state,
      };
    });
    await a.db.collection('files').insertMany(docs);
  }
  const total = {
    stored: { files: count - 1, bytes: 3 * (count - 1) },
    unfinished: { files: 1, bytes: 3, unsized: 0 },
    trash,
  };

  test('a page has a bounded number of rows, and the client adds the pages up', async () => {
    const folders = limits.usageRows + 1000;
    await fill((i) => `${i % folders}/f`);
    const first = await page({ producer: 'p1' });
    expect(first.rows.length).toBeLessThanOrEqual(limits.usageRows);
    const usage = await clientOf(a).usage({ producer: 'p1' });
    expect(usage).toMatchObject({ by: 'folder', total, rows: { length: folders } });
    expect(brief(usage)[0]).toEqual(['0/', 2, 6]);

    const refused = (node, query) => refusal(node.request(`/usage?${query}`));
    expect(await refused(b, `producer=p1&cursor=${first.next}`)).toEqual([400, 'bad_cursor']);
    expect(await refused(a, 'cursor=nonsense')).toEqual([400, 'bad_cursor']);
    expect(await refused(a, 'prefix=%00')).toEqual([400, 'bad_request']);
  });

  test.each([{}, { producer: 'p1' }, { prefix: 'd/' }])('a page ends when its time is up: %o', async (query) => {
    await fill((i) => `d/${Math.floor(i / 7)}`);
    const noTime = vi.spyOn(limits, 'usagePageMs', 'get').mockReturnValue(0);
    onTestFinished(() => noTime.mockRestore());
    expect((await page(query)).total.stored.files).toBe(Math.ceil(limits.usageStepFiles / 7) * 7);
    expect((await clientOf(a).usage(query)).total).toEqual(total);
  });

  test('it reads no fragments, and only the records of the prefix or the producer', async () => {
    await fill((i) => `d/${i}`);
    await a.store(sized('a|b.(/f', 1, { producer: 'p2' }));
    await a.db.setProfilingLevel('all');
    for (const query of [{ producer: 'p2' }, { prefix: 'a|b.(' }])
      expect(await rowsOf(query)).toEqual([['a|b.(/', 1, 1]]);
    await a.db.setProfilingLevel('off');
    const queries = await a.db
      .collection('system.profile')
      .find({ ns: /\.(files|fragments|blobs)$/ })
      .toArray();
    expect([...new Set(queries.map(({ ns }) => ns.split('.')[1]))]).toEqual(['files']);
    expect(Math.max(...queries.flatMap((query) => [query.keysExamined, query.docsExamined]))).toBeLessThan(10);
  });
});
