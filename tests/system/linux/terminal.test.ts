import { expect, onTestFinished, test } from 'vitest';
import { badLink, runJson, stallAfter, textFile, workFolder } from '../../cli/support.ts';
import { useNodes } from '../../support/in-process.ts';
import { Process, program } from '../../support/process.ts';
import { Sample } from '../../support/sample.ts';
import { gate, taskShows, withNumbers } from '../../tasks/support.ts';

const [a] = useNodes('a', 'b');
const big = new Sample({ filename: 'big', sizes: [2 ** 19, 2 ** 19] });
const namesOn = async (node) => (await node.files()).map(({ filename }) => filename).sort();

/** Starts a command on a terminal, which util-linux's `script` provides. */
function startOnTerminal({ url }, line, cwd) {
  const env = { NODE: process.execPath, PROGRAM: program, DROPMESH_URL: url, SHELL: '/bin/sh' };
  const run = new Process('script', ['-qec', `"$NODE" "$PROGRAM" ${line}`, '/dev/null'], { cwd, env, stdio: 'pipe' });
  onTestFinished(() => run.kill());
  return run.start();
}

test('get shows the rate and the time left', async () => {
  await a.store(big);
  const get = startOnTerminal(await badLink(a, stallAfter(300_000)), 'get big', workFolder());
  await get.says(/\[=+-+\] \d+% of 1 MiB {2}[\d.]+ [KM]iB\/s {2}\d+s left/);
});

test('rm --prefix asks, and deletes nothing without a yes', async () => {
  await a.store([textFile('d/1'), textFile('d/2'), textFile('e')]);
  const answer = async (word) => {
    const rm = startOnTerminal(a, 'rm --prefix d/');
    await rm.says(/Delete 2 files/);
    rm.child.stdin.write(word);
    return rm.exited;
  };
  expect([await answer('\n'), await namesOn(a)]).toEqual([1, ['d/1', 'd/2', 'e']]);
  expect([await answer('y\n'), await namesOn(a)]).toEqual([0, ['e']]);
});

test('a task that is waited for gets a bar', async () => {
  const held = gate();
  await withNumbers(a, { handle: (item) => (item < 20 ? undefined : held) });
  const { json: task } = await runJson(a, ['task', 'start', 'numbers', 'count:=40']);
  const tick = a.taskTick();
  await taskShows(a, task, { succeeded: 20 });
  const terminal = startOnTerminal(a, `task status ${task.id} --wait`);
  await terminal.says(/\[={8}-{8}\] 20\/40 {2}0 failed/);
  held.open();
  await tick;
  expect(await terminal.exited).toBe(0);
});
