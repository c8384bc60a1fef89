import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { run, start, workFolder } from '../cli/support.ts';
import { sha256 } from '../support/files.ts';
import { tickUntil, useNodes } from '../support/in-process.ts';
import { until } from '../support/wait.ts';
import { clientOf, makeRun } from './support.ts';

const [a, b] = useNodes('a', 'b');
const [stranger] = useNodes('z');
let cwd: string;
beforeEach(() => {
  cwd = workFolder();
});

/** Notes its variables and its input, and fails while there is a file `fail`. */
const script = `test -e fail && { echo >>failures; exit 3; }
printf '%s\\0' "$DROPMESH_EVENT_ID" "$DROPMESH_EVENT_PRODUCER" "$DROPMESH_EVENT_NAME" "$(cat)" >call; cat call >>calls`;
const argsOf = (flags) => ['follow', '--state', 'state', ...flags, '--', 'sh', '-c', script];
const follow = (node, ...flags) => start(node, argsOf(flags), { cwd });
const once = (node, ...flags) => run(node, argsOf(['--once', ...flags]), { cwd });
const read = (name) => (existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), 'utf8') : '');
const calls = () =>
  [...read('calls').matchAll(/(.*?)\0(.*?)\0(.*?)\0(.*?)\0/gs)].map(([, id, producer, name, json]) => ({
    id,
    producer,
    name,
    json: JSON.parse(json),
  }));
const names = () => calls().map(({ name }) => name);
const called = (count) => until(`it has run ${count} times`, () => calls().length >= count);
const put = (filename, node = a) => clientOf(node).put('x', { producer: 'p1', filename });

test('each new file is handed over once, as data', async () => {
  await put('old');
  const follower = follow(a);
  await until('it has started', () => read('state'));
  const name = `$(touch pwned); '"\n-x *`;
  const { id } = await put(name);
  await called(1);
  expect(await follower.stop()).toBe(0);
  await put('while it was off');
  expect((await once(b)).code).toBe(0);
  expect(calls()).toMatchObject([
    { id, producer: 'p1', name, json: { id, filename: name } },
    { name: 'while it was off' },
  ]);
  expect(existsSync(join(cwd, 'pwned'))).toBe(false);
});

test('--from the beginning or a date, and a prefix', async () => {
  const { storedAt } = await put('a/1');
  await until('the clock has moved', () => Date.now() > Date.parse(storedAt) + 1);
  const date = new Date().toISOString();
  for (const name of ['a/2', 'b/3']) await put(name);
  await clientOf(a).delete((await put('a/deleted')).id);
  await once(a, '--from', date);
  rmSync(join(cwd, 'state'));
  await once(a, '--from', 'beginning', '--prefix', 'a/');
  expect(names()).toEqual(['a/2', 'b/3', 'a/1', 'a/2']);
});

test('a failing command is tried again, and nothing passes it', async () => {
  writeFileSync(join(cwd, 'fail'), '');
  for (const name of ['1', '2']) await put(name);
  expect(await once(a, '--from', 'beginning')).toMatchObject({
    code: 1,
    err: expect.stringContaining('exited with 3 for 1'),
  });
  await follow(a).says(/again in 500ms[\s\S]*again in 1s/);
  rmSync(join(cwd, 'fail'));
  await called(2);
  expect(names()).toEqual(['1', '2']);
});

test('it goes on with a peer when its node is lost, and repeats nothing when that is refilled', async () => {
  await put('before');
  await tickUntil([a, b], () => undefined);
  const follower = follow(a);
  await until('it has started', () => read('state').includes(b.url));
  await put('1');
  await called(1);
  a.down = true;
  await clientOf(b).put('x', { producer: 'p1', filename: '2', copies: 1 });
  await called(2);
  await a.reset();
  await tickUntil([a, b], async () => expect(await a.files()).toHaveLength(3));
  b.down = true;
  await clientOf(a).put('x', { producer: 'p1', filename: '3', copies: 1 });
  await called(3);
  expect([names(), follower.alive]).toEqual([['1', '2', '3'], true]);
});

test('a wiped node that has yet to meet its peers is not taken for another mesh', async () => {
  await once(a);
  a.down = true;
  await b.empty();
  await follow(b).says(/waiting for a node/);
  a.down = false;
  await put('1');
  await called(1);
});

test('a run is handed over once it is complete, and holds up no other meanwhile', async () => {
  await makeRun(a, 'old', { DONE: '' });
  await once(a, '--runs');
  const late = await clientOf(a).closeRun({
    producer: 'p1',
    name: 'late',
    files: [{ path: 'x', timestamp: 1, size: 1, sha256: sha256('x') }],
  });
  const whole = await makeRun(a, 'whole', { x: 'x', DONE: '' });
  expect(await once(a, '--runs')).toMatchObject({
    code: 0,
    err: expect.stringContaining('late waits: 1 file short of copies'),
  });
  expect(calls()).toMatchObject([{ id: whole.id, name: 'whole', json: { state: 'complete', files: 2 } }]);
  await clientOf(a).put('x', { producer: 'p1', filename: 'late/x', timestamp: 1 });
  for (const node of [b, a]) await once(node, '--runs');
  expect(calls()).toMatchObject([{ id: whole.id }, { id: late.id }]);
});

test('a state file that is in use, torn, foreign or of another selection is refused, and nothing is skipped', async () => {
  await put('1');
  const first = follow(a, '--from', 'beginning');
  await called(1);
  const refused = async (node, flags, message) =>
    expect(await once(node, ...flags)).toMatchObject({ code: 1, err: expect.stringContaining(message) });
  await refused(a, [], 'state is in use by follow');
  await until('it has noted its place', () => {
    // A line counts only once the header has its length, which is a sync later.
    const [, length, lines] = /^dropmesh follow 1 (\d+) \d+\n(.*)/s.exec(read('state'));
    return /"done".*\n.*"store"/.test(lines) && Number(length) === Buffer.byteLength(lines);
  });
  await first.kill();
  await put('2');
  await refused(stranger, [], 'is from another mesh');
  await refused(a, ['--runs'], 'follows all files, not all runs');
  const whole = read('state');
  const withoutLastLine = whole.replace(/[^\n]*\n$/, '');
  for (const torn of ['', '{}', whole.slice(0, -5), withoutLastLine, whole.replace('"done"', '"dune"')]) {
    writeFileSync(join(cwd, 'state'), torn);
    await refused(a, [], torn ? 'is torn' : 'is empty');
    expect(read('state')).toBe(torn);
  }
  // What a crash leaves, before the header is written.
  writeFileSync(join(cwd, 'state'), `${whole}["done",["`);
  for (let i = 0; i < 2; i++) expect((await once(a)).code).toBe(0);
  expect(names()).toEqual(['1', '2']);
});

test.each([
  [['--state', 'state', '--from', '2999-01-01', '--', 'true'], 2, 'must not be in the future'],
  [['--state', 'state'], 2, 'give the command after --'],
  [['--state', 'state', '--', 'echo hello'], 2, 'no shell is used'],
  [['--state', 'no/state', '--', 'true'], 1, 'cannot use no/state'],
])('%j is refused', async (args, code, message) => {
  expect(await run(a, ['follow', ...args], { cwd })).toMatchObject({ code, err: expect.stringContaining(message) });
  expect(existsSync(join(cwd, 'state'))).toBe(false);
});

test('a run that was deleted before its turn is handed over once it is restored', async () => {
  for (const node of [a, b]) await node.configure({ trashMs: 3_600_000 });
  const { id } = await makeRun(a, 'r', { x: 'one', DONE: '' });
  await run(a, ['rm', '--run', 'r', '--yes']);
  expect((await once(a, '--runs', '--from', 'beginning')).err).toContain('deleted before its turn');
  await run(a, ['restore', '--run', 'r']);
  for (const _ of [1, 2]) await once(a, '--runs');
  expect(calls()).toMatchObject([{ id }]);
});
