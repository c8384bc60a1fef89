import { expect, test } from 'vitest';
import { MiB } from '../../shared/base/limits.ts';
import { clientOf } from '../functions/services/support.ts';
import { useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { Sample } from '../support/sample.ts';
import { finish, runTask } from './support.ts';

const [a, b] = useNodes('a', 'b');
const keyOf = (id, index) => `${id}:${String(index).padStart(9, '0')}`;

test('it finds and mends each kind of damage', async () => {
  const [intact, flipped, missing, swapped, misnamed] = Sample.many(5, { sizes: [100, 100, 100] });
  const blob = new Sample({ sizes: [40_000, 40_000] });
  const all = [intact, flipped, missing, swapped, misnamed, blob, new Sample({ sizes: [0] })];
  await a.store(all, 2);
  await flipStoredBit(a.db, flipped.id, 2);
  await a.db.collection('blobs').deleteOne({ _id: new RegExp(`^${keyOf(blob.id, 2)}`) });
  await a.db.collection('fragments').deleteOne({ _id: keyOf(missing.id, 3) });
  // Other bytes that pass their own checks, which only the whole file's hash shows.
  const [{ checksum, crc, data }] = swapped.rival(1).part(1).fragments;
  await a.db.collection('fragments').updateOne({ _id: keyOf(swapped.id, 1) }, { $set: { checksum, crc, data } });
  await a.db.collection('files').updateOne({ _id: misnamed.id }, { $set: { 'manifest.sha256': intact.sha256 } });

  const task = await runTask(a, 'scrub');
  expect([task.total, task.outcomes, task.errors]).toEqual([7, { intact: 2, repaired: 5 }, {}]);
  for (const { id, bytes, sha256 } of all) {
    expect(await a.info(id)).toMatchObject({ state: 'complete', sha256 });
    expect((await a.contentAlone(id)).equals(bytes)).toBe(true);
  }
  expect((await runTask(a, 'scrub')).outcomes).toEqual({ intact: 7 });
});

test('it names what no node has, mends the rest of that file, and a retry finds a peer that is back', async () => {
  const [lost, alone] = Sample.many(2, { sizes: [100, 100, 100, 100] });
  await a.store([lost, alone], 2);
  for (const index of [1, 2, 4]) await flipStoredBit(a.db, lost.id, index);
  for (const index of [1, 2]) await flipStoredBit(b.db, lost.id, index);
  const task = await runTask(a, 'scrub', { prefix: lost.head.filename });
  expect(task.errors).toEqual({
    [`${lost.id} p1/${lost.head.filename}`]: 'cannot be repaired: no node that answers has fragments 1-2 intact',
  });
  expect((await a.db.collection('files').findOne({ _id: lost.id })).damaged).toEqual([1, 2]);

  await flipStoredBit(a.db, alone.id, 3);
  b.down = true;
  const second = await runTask(a, 'scrub');
  expect(second).toMatchObject({ state: 'done', failed: 2 });
  b.down = false;
  await clientOf(a).retryTask(second.id);
  expect(await finish(a, second)).toMatchObject({ failed: 1, outcomes: { repaired: 1 } });
});

test('a large file is checked over several ticks, to its last fragment', async () => {
  const file = new Sample({ sizes: Array(18).fill(MiB) });
  await a.store(file, 2);
  await flipStoredBit(a.db, file.id, 18);
  await a.configure({ tickMs: 0 });
  const task = await clientOf(a).startTask({ type: 'scrub', params: { bandwidth: '1GiB' } });
  await a.taskTick();
  expect(await a.taskTick()).toMatchObject({ handled: 0, more: true });
  expect((await finish(a, task)).outcomes).toEqual({ repaired: 1 });
});
