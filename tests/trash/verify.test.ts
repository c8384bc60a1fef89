import { expect, onTestFinished, test } from 'vitest';
import { limits, MiB } from '../../shared/base/limits.ts';
import { run, runJson, textFile } from '../cli/support.ts';
import { refusal, useNodes } from '../support/in-process.ts';
import { flipStoredBit } from '../support/mongod.ts';
import { Sample } from '../support/sample.ts';
import { clientOf, ticks } from './support.ts';

const nodes = useNodes('a', 'b', 'c');
const [a, b, c] = nodes;
const foundOf = ({ nodes }) => nodes.map(({ found }) => found).join();

test('shows when a file was stored, its SHA-256 then, and what each node reads now', async () => {
  const [file, empty] = [textFile('d/f'), textFile('d/empty', '')];
  await a.store([file, empty], 3);
  const { storedAt } = await b.info(file.id);
  const lines = [`intact ${file.id} d/f`, `  stored ${storedAt} with SHA-256 ${file.sha256}`];
  lines.push(...nodes.map(({ name }) => `  ${name}  intact  ${file.sha256}`));
  expect(await run(b, ['verify', 'd/f'])).toEqual({ code: 0, out: `${lines.join('\n')}\n`, err: '' });
  const { code, json } = await runJson(c, ['verify', '--prefix', 'd/']);
  expect([code, json.map(foundOf)]).toEqual([0, ['intact,intact,intact', 'intact,intact,intact']]);
  expect((await run(a, ['verify', 'other'])).code).toBe(3);
  await a.delete(file.id);
  expect(await refusal(a.request(`/files/${file.id}/proof`))).toEqual([410, 'deleted']);
});

test("a peer's good copy does not hide damage, which ticks then repair", async () => {
  const file = new Sample({ sizes: [50_000, 50_000] });
  await a.store(file, 3);
  await flipStoredBit(b.db, file.id, 2);
  for (const node of [b, a]) {
    const { code, json } = await runJson(node, ['verify', file.id]);
    expect([code, json[0].result, foundOf(json[0])]).toEqual([1, 'unproven', 'intact,damaged,intact']);
    expect(json[0].nodes[1].detail).toContain('fragment 2');
  }
  await ticks(nodes);
  expect((await run(a, ['verify', file.id])).code).toBe(0);
});

test('a node that lacks the file, is silent, or holds other bytes is no proof', async () => {
  const [lacked, disputed] = Sample.many(2);
  await a.store(lacked, 2);
  await c.store(disputed.rival(1));
  await a.store(disputed, 2);
  expect(foundOf(await clientOf(c).verify(lacked.id))).toBe('intact,intact,missing');
  expect(foundOf(await clientOf(a).verify(disputed.id))).toBe('intact,intact,damaged');
  c.down = true;
  expect(await run(a, ['verify', lacked.id])).toMatchObject({
    code: 1,
    out: expect.stringMatching(/NOT PROVEN[\s\S]*c +unknown/),
  });
});

test('a large file is read in steps, to its last byte', async () => {
  const { stepsMs } = limits;
  limits.stepsMs = 0;
  onTestFinished(() => {
    limits.stepsMs = stepsMs;
  });
  const file = new Sample({ sizes: [3 * MiB, 3 * MiB, 3 * MiB] });
  await a.store(file, 3);
  await flipStoredBit(c.db, file.id, 3);
  const first = await a.json(`/files/${file.id}/proof`);
  expect([first.intact, foundOf(first)]).toEqual([false, 'reading,reading,reading']);
  const { nodes: found } = await clientOf(a).verify(file.id);
  expect(found.map(({ sha256 }) => sha256)).toEqual([file.sha256, file.sha256, null]);
  expect(await refusal(a.request(`/files/${file.id}/proof?cursor=x`))).toEqual([400, 'bad_cursor']);
});
