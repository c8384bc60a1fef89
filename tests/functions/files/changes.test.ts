import { expect, test } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { refusal, useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';

const [a] = useNodes('a');
const lineOf = ({ type, id }) => `${type} ${id}`;

/** Reads until a page that was asked for after `finished()` is empty. */
async function follow(limit, finished = () => true) {
  const lines = [];
  for (let after = ''; ; ) {
    const last = finished();
    const { changes, next } = await a.json(`/changes?limit=${limit}&after=${after}`);
    if (last && changes.length === 0) return lines;
    lines.push(...changes.map(lineOf));
    after = next;
  }
}

test('/changes lists completions and deletions, oldest first, and a cursor waits for the next', async () => {
  const [first, second, unfinished] = Sample.many(3, { sizes: [9, 9] });
  await a.ingest([first.whole(), unfinished.part(1)]);
  await a.delete(first.id);
  const { changes, next } = await a.json('/changes');
  const file = await a.info(first.id);
  expect(changes).toEqual([
    { id: first.id, type: 'complete', at: file.storedAt, file },
    { id: first.id, type: 'deleted', at: file.deletedAt, file },
  ]);
  expect(await a.json(`/changes?after=${next}`)).toEqual({ changes: [], next });
  await a.store(second);
  await a.store(second);
  expect((await a.json(`/changes?after=${next}`)).changes.map(lineOf)).toEqual([`complete ${second.id}`]);
});

test('concurrent readers miss no change of concurrent writers, and see one order', async () => {
  const files = Sample.many(40);
  const deleted = files.filter((_, i) => i % 3 === 0);
  let finished = false;
  const readers = [1, 3, 100].map((limit) => follow(limit, () => finished));
  const write = async (share) => {
    for (const file of share) {
      await a.store(file);
      if (deleted.includes(file)) await a.delete(file.id);
    }
  };
  await Promise.all([0, 1, 2, 3, 4].map((writer) => write(files.filter((_, i) => i % 5 === writer)))).finally(() => {
    finished = true;
  });
  const [lines, ...others] = await Promise.all(readers);
  const expected = [...files.map(({ id }) => `complete ${id}`), ...deleted.map(({ id }) => `deleted ${id}`)];
  expect(lines.toSorted()).toEqual(expected.sort());
  expect(others).toEqual([lines, lines]);
  for (const { id } of deleted) expect(lines.indexOf(`deleted ${id}`)).toBeGreaterThan(lines.indexOf(`complete ${id}`));
});

test('a change that becomes visible late, with an earlier time, is not stepped over', async () => {
  const [prompt, late] = Sample.many(2);
  await a.store(prompt);
  const { next } = await a.json('/changes');
  await a.store(late);
  await a.db.collection('files').updateOne({ _id: late.id }, { $set: { storedAt: new Date(0), at: new Date(0) } });
  expect((await a.json(`/changes?after=${next}`)).changes).toMatchObject([{ id: late.id }]);
});

test('more changes than fit a page are all listed, once', async () => {
  await a.store(Sample.many(limits.page, { sizes: [1] }));
  await a.store(Sample.many(5));
  const lines = await follow(700);
  expect([lines.length, new Set(lines).size]).toEqual([limits.page + 5, limits.page + 5]);
});

test('a cursor from another store, or from after the backup that was restored, is an error', async () => {
  const restore = await a.backUp();
  await a.store(new Sample());
  const { next } = await a.json('/changes');
  for (const lose of [restore, () => a.empty()]) {
    await lose();
    await a.store(Sample.many(2));
    await follow(10);
    expect(await refusal(a.request(`/changes?after=${next}`))).toEqual([400, 'bad_cursor']);
  }
});
