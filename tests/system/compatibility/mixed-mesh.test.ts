import { randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { run, runJson, treeOf, workFolder } from '../../cli/support.ts';
import { dropFile, heldIn, sha256, sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { program } from '../../support/process.ts';
import { randomFile, send } from '../../support/requests.ts';
import { until } from '../../support/wait.ts';
import { buildRelease, releases } from './release.ts';

describe.each(releases)('beside %s', (commit) => {
  let old: string;
  beforeAll(() => {
    old = buildRelease(commit);
  });
  const programOf = (age) => (age === 'old' ? old : program);

  /** Nodes a, b, c..., each `old` or `new`. */
  async function start(ages, flags) {
    const uris = ages.map(() => freshDatabase(inject('mongoUri')));
    const mesh = await Mesh.start(uris, {
      flags,
      releases: Object.fromEntries(ages.map((age, i) => ['abc'[i], programOf(age)])),
    });
    onTestFinished(() => mesh.close());
    return mesh;
  }

  test.each([
    ['old', 'new'],
    ['new', 'old'],
    ['old', 'old'],
    ['new', 'new'],
  ])('an %s watcher sends through an %s node, and files, repairs and deletions reach all', async (watcher, entry) => {
    const other = entry === 'old' ? 'new' : 'old';
    const mesh = await start([entry, other, other]);
    const [a, b, c] = mesh.nodes;
    const folder = mesh.folder();
    const sources = { empty: Buffer.alloc(0), 'sub/small': Buffer.from('small'), large: randomBytes(3_000_000) };
    for (const [name, bytes] of Object.entries(sources)) dropFile(folder, name, bytes);
    expect(await mesh.watch(folder, { nodes: a.url, once: true }, programOf(watcher)).exited).toBe(0);
    expect([sourcesIn(folder), heldIn(folder)]).toEqual([[], []]);
    await mesh.converge(3);
    const files = await c.files();
    for (const node of mesh.nodes)
      for (const { id, filename } of files) expect(await node.contentHash(id)).toBe(sha256(sources[filename]));

    const large = files.find(({ filename }) => filename === 'large');
    await a.withStore((db) => flipStoredBit(db, large.id, 2));
    expect(await a.contentHash(large.id)).toBe(large.sha256);
    await b.withStore((db) => db.dropDatabase());
    await mesh.converge(3);
    expect((await a.delete(large.id)).status).toBe(204);
    await mesh.converge(2);

    for (const client of ['old', 'new']) {
      for (const node of [a, b]) {
        const cwd = workFolder();
        expect((await run(node, ['get', '--prefix', ''], { cwd, release: programOf(client) })).code).toBe(0);
        expect(treeOf(cwd)).toEqual({ empty: '', 'sub/small': 'small' });
        await until('all is well', async () => {
          await mesh.converge(2);
          return (await run(node, ['status'], { release: programOf(client) })).code === 0;
        });
      }
    }
  });

  test('a greeting tells the releases apart, and an upgrade in place shows', async () => {
    const mesh = await start(['new', 'old', 'new']);
    const [a, b] = mesh.nodes;
    const file = randomFile('before the upgrade');
    await send(b, file);
    await mesh.converge(1);
    const { peers, findings } = await a.status();
    expect(peers).toMatchObject([
      { name: 'b', protocol: 1, abilities: [] },
      { name: 'c', protocol: 2, abilities: expect.arrayContaining(['states', 'verify']) },
    ]);
    expect(findings).toContainEqual(expect.objectContaining({ kind: 'release', subject: 'b', level: 'note' }));
    expect((await run(a, ['peers'])).out).toContain('An older release runs on b.');

    // Else the upgraded node would be right to say that it is behind.
    await until('no node has news for another', async () => {
      await mesh.converge(1);
      const untold = (node) =>
        node.withStore((db) => db.collection('files').findOne({ 'pending.0': { $exists: true } }));
      return !(await Promise.all(mesh.nodes.map(untold))).some(Boolean);
    });
    await b.process.stop();
    b.process.args[0] = program;
    await b.start();
    await a.tick();
    expect((await a.status()).peers[0]).toMatchObject({ protocol: 2 });
    expect(await b.json('/files')).toMatchObject({ files: [{ id: file.id }], behind: null });
  });

  test("a new node lists an old peer's files, and shows its problems", async () => {
    const mesh = await start(['new', 'old']);
    const [a, b] = mesh.nodes;
    const file = randomFile('only on b');
    await send(b, file);
    expect((await runJson(a, ['ls'])).json).toMatchObject([{ id: file.id }]);
    await b.withStore((db) => flipStoredBit(db, file.id));
    await b.request(`/files/${file.id}/content`);
    // A status waits only briefly for a peer's, and then calls that peer unknown.
    const findings = await until('b has answered in time', async () => {
      const { findings } = await a.status();
      return findings.every(({ kind }) => kind !== 'unknown') && findings;
    });
    expect(findings).toContainEqual(expect.objectContaining({ kind: 'damaged', node: 'b' }));
  });

  test('du says that an old node cannot count, and counts its files on a new one', async () => {
    const mesh = await start(['new', 'old']);
    const [a, b] = mesh.nodes;
    await send(b, randomFile('f', 2, 100));
    await mesh.converge(1);
    expect(await run(b, ['du'])).toEqual({ code: 3, out: '', err: expect.stringContaining('older release') });
    expect((await runJson(a, ['du'])).json.total.stored).toEqual({ files: 1, bytes: 200 });
  });

  test("retiring a node reads an old peer's bytes too", async () => {
    const mesh = await start(['new', 'old', 'old']);
    const [a, b] = mesh.nodes;
    const file = randomFile('f', 2);
    await send(a, file);
    await mesh.converge(1);
    await b.withStore((db) => flipStoredBit(db, file.id, 2));
    expect(await run(a, ['peers', 'remove', 'c'])).toMatchObject({ code: 1, err: expect.stringContaining('intact') });
    await mesh.converge(1);
    expect((await run(a, ['peers', 'remove', 'c'])).code).toBe(0);
  });

  test('a new watcher takes over what an old one kept, and an old node makes it keep a deleted file', async () => {
    const mesh = await start(['old']);
    const [[a], folder] = [mesh.nodes, mesh.folder()];
    for (const name of ['deleted', 'stored']) dropFile(folder, name, name);
    expect(await mesh.watch(folder, { keep: true, once: true }, old).exited).toBe(0);
    expect(await mesh.watch(folder, { keep: true, once: true }).exited).toBe(0);
    expect((await run(a, ['status', '--producer', 'p1'], { release: old })).code).toBe(3);
    await run(a, ['rm', 'deleted']);
    expect(await mesh.watch(folder, { keep: true, once: true }).exited).toBe(1);
    expect(await mesh.watch(folder, { once: true }).exited).toBe(1);
    expect([sourcesIn(folder), (await a.files()).length]).toEqual([['deleted'], 1]);
  });

  test("an old watcher's kept files are not called safe after a deletion, and its upgrade replaces its report", async () => {
    const mesh = await start(['new']);
    const [[a], folder] = [mesh.nodes, mesh.folder()];
    dropFile(folder, 'f', 'bytes');
    const watcher = mesh.watch(folder, { keep: true }, old);
    const verdict = () => runJson(a, ['status', '--producer', 'p1']);
    await until('it is safe', async () => (await verdict()).code === 0);
    await run(a, ['rm', 'f']);
    expect(await verdict()).toMatchObject({
      code: 3,
      json: { folders: [{ reason: expect.stringContaining('too old') }] },
    });
    await watcher.stop();
    mesh.watch(folder, { keep: true });
    await until('it is not safe', async () => (await verdict()).json.stuck === 1);
    expect((await verdict()).json.folders).toHaveLength(1);
  });

  test.each([
    ['old', 'new'],
    ['new', 'old'],
  ])('a file too large for --max-fragment keeps back no other: an %s watcher, an %s node', async (watcher, node) => {
    const mesh = await start([node], ['--max-fragment', '1KiB']);
    const folder = mesh.folder();
    mkdirSync(join(folder, 'sub'));
    for (let i = 0; i < 20; i++) writeFileSync(join(folder, `sub/${i}`), randomBytes(i === 7 ? 2000 : 100));
    expect(await mesh.watch(folder, { once: true }, programOf(watcher)).exited).toBe(1);
    expect(sourcesIn(folder)).toEqual(['sub/7']);
  });
});
