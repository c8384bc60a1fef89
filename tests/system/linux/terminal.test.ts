import { expect, test } from 'vitest';
import { badLink, run, runJson, stallAfter, startOnTerminal, textFile, workFolder } from '../../cli/support.ts';
import { useNodes } from '../../support/in-process.ts';
import { Sample } from '../../support/sample.ts';
import { gate, taskShows, withNumbers } from '../../tasks/support.ts';

const [a] = useNodes('a', 'b');
const big = new Sample({ filename: 'big', sizes: [2 ** 19, 2 ** 19] });
const namesOn = async (node) => (await node.files()).map(({ filename }) => filename).sort();

test('a terminal shows the rate and the time left', async () => {
  await a.store(big);
  const get = startOnTerminal(await badLink(a, stallAfter(300_000)), 'get big', workFolder());
  await get.says(/\[=+-+\] \d+% of 1 MiB {2}[\d.]+ [KM]iB\/s {2}\d+s left/);
});

test('rm --prefix deletes nothing without a yes', async () => {
  await a.store([textFile('d/1'), textFile('d/2'), textFile('e')]);
  const answer = async (word) => {
    const rm = startOnTerminal(a, 'rm --prefix d/');
    await rm.says(/Delete 2 files/);
    rm.child.stdin.write(word);
    return rm.exited;
  };
  const [unasked, dry, declined] = await Promise.all([
    run(a, ['rm', '--prefix', 'd/']),
    run(a, ['rm', '--prefix', 'd/', '--dry-run', '--yes']),
    answer('\n'),
  ]);
  expect([unasked.code, dry.out.match(/would delete/g).length, declined]).toEqual([2, 2, 1]);
  expect(await namesOn(a)).toHaveLength(3);
  expect([await answer('y\n'), await namesOn(a)]).toEqual([0, ['e']]);
});

test('a task is steered by command, and a terminal gets a bar', async () => {
  const held = gate();
  await withNumbers(a, { handle: (item) => (item < 20 ? undefined : held) });
  const { json: task } = await runJson(a, ['task', 'start', 'numbers', 'count:=40', '--params', '{"ranges": 1}']);
  expect(task.params).toEqual({ count: 40, ranges: 1 });
  const after = async (action, ...flags) => (await runJson(a, ['task', action, task.id, ...flags])).json;
  expect(await after('tune', '--concurrency', 2, '--queue-limit', 3)).toMatchObject({ concurrency: 2, queueLimit: 3 });
  for (const [action, state] of Object.entries({
    pause: 'paused',
    resume: 'running',
    cancel: 'cancelled',
    retry: 'running',
  }))
    expect((await after(action)).state).toBe(state);
  const tick = a.taskTick();
  await taskShows(a, task, { succeeded: 20 });
  expect((await run(a, ['task'])).out).toMatch(new RegExp(`${task.id} +numbers +running +20/40`));
  const terminal = startOnTerminal(a, `task status ${task.id} --wait`);
  await terminal.says(/\[={8}-{8}\] 20\/40 {2}0 failed/);
  held.open();
  await tick;
  expect(await terminal.exited).toBe(0);
});
