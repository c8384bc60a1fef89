import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, onTestFinished, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { checkSums, clientOf, writeTree } from '../../runs/support.ts';
import { sha256 } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { until } from '../../support/wait.ts';
import { Random } from '../faults/random.ts';

const runCount = 12;

test('with nodes and the watcher killed at random, no run is shown, delivered or handed over early, or twice', async () => {
  const random = new Random(Number(process.env.FAULT_SEED ?? 1));
  const mesh = await Mesh.start([1, 2, 3].map(() => freshDatabase(inject('mongoUri'))));
  onTestFinished(() => mesh.close());
  const [drop, out, cwd] = [mesh.folder(), mesh.folder(), mesh.folder()];
  writeFileSync(join(cwd, 'config.json'), JSON.stringify({ tasks: { folders: { out } } }));
  for (const node of mesh.nodes) await node.restart(['--config', join(cwd, 'config.json'), '--lease', '1s']);
  await clientOf(mesh.nodes[0]).startTask({ type: 'export', params: { runs: true, follow: true } });
  mesh.run(['tick', '--nodes', mesh.urls, '--every', '300ms']);
  const watcher = mesh.watch(drop, { marker: 'DONE', 'fragment-size': '64KiB', pass: 8 });
  const handed = join(cwd, 'handed');
  const note = ['sh', '-c', 'echo "$DROPMESH_EVENT_ID $DROPMESH_EVENT_NAME" >>"$0"', handed];
  const follower = mesh.run([
    'follow',
    '--runs',
    '--url',
    mesh.urls,
    '--state',
    join(cwd, 'state'),
    '--from',
    'beginning',
    '--',
    ...note,
  ]);
  const handedOver = () => (existsSync(handed) ? (readFileSync(handed, 'utf8').match(/\w+ r\d+(?=\n)/g) ?? []) : []);

  const expected = new Map();
  const fromAnyNode = (read) => until('a node answers', () => Promise.any(mesh.nodes.map(read)));
  const proven = new Set();
  /** Nothing is waited for here but a node that answers at all: a file that is not stored yet fails the test. */
  async function prove(id, name) {
    if (proven.has(id)) return;
    proven.add(id);
    expect(await fromAnyNode((node) => clientOf(node).runChecksums(id))).toBe(expected.get(name));
    const { files } = await fromAnyNode((node) => clientOf(node).runFiles(id));
    for (const { file, sha256 } of files)
      expect(await Promise.any(mesh.nodes.map((node) => node.contentHash(file.id)))).toBe(sha256);
  }
  async function look() {
    for (const node of mesh.nodes) {
      const { runs } = await clientOf(node)
        .runs()
        .catch(() => ({ runs: [] }));
      for (const { id, name } of runs.filter(({ state }) => state === 'complete')) await prove(id, name);
    }
    for (const line of handedOver()) await prove(...line.split(' '));
    const marked = [...expected.keys()].filter((name) => existsSync(join(out, 'p1', name, 'DONE')));
    for (const name of marked) {
      expect(readFileSync(join(out, 'p1', name, 'SHA256SUMS'), 'utf8')).toBe(expected.get(name));
      checkSums(join(out, 'p1', name));
    }
    return marked.length;
  }

  for (let i = 0; i < runCount; i++) {
    const tree = Object.fromEntries(
      Array.from({ length: 40 }, (_, n) => [`f${100 + n}`, randomBytes(n === 0 ? 3 * MiB : 2000)]),
    );
    const lines = Object.entries({ DONE: 'done', ...tree }).map(([path, bytes]) => `${sha256(bytes)}  ${path}\n`);
    expected.set(`r${i}`, lines.join(''));
    writeTree(join(drop, `r${i}`), { ...tree, DONE: 'done' });
    // These pauses only choose the moments of the kills.
    for (const victims of [mesh.nodes.map((node) => node.process), [watcher]]) {
      await sleep(random.int(0, 1200));
      const victim = random.pick(victims);
      await victim.kill();
      await look();
      victim.start();
      await Promise.all(mesh.nodes.map((node) => node.healthy()));
    }
  }
  for (
    const deadline = performance.now() + 180_000;
    (await look()) < runCount || handedOver().length < runCount;
    await sleep(100)
  )
    expect(performance.now(), `${handedOver()}\n${follower.output}\n${watcher.output.slice(-2000)}`).toBeLessThan(
      deadline,
    );
  expect(await follower.stop()).toBe(0);
  const { runs } = await clientOf(mesh.nodes[1]).runs();
  expect(handedOver().sort()).toEqual(runs.map(({ id, name }) => `${id} ${name}`).sort());
  expect(runs.map(({ name }) => name).sort()).toEqual([...expected.keys()].sort());
});
