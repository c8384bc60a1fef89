import { randomBytes, randomInt } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { readSettings } from '../../../cli/local/settings-file.ts';
import { dropFile, sha256, sourcesIn, tempFolder } from '../../support/files.ts';
import { withMongo } from '../../support/mongod.ts';
import { Process, program, runDropmesh } from '../../support/process.ts';
import { until } from '../../support/wait.ts';

function newFolder() {
  const root = tempFolder();
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  return root;
}

test("the manual's steps for three machines give a mesh with TLS and passwords", { timeout: 240_000 }, async () => {
  // Each machine is a home folder, each host an address of the loopback, and scp copies between the folders.
  const root = newFolder();
  const hosts = ['a', 'b', 'c'].map((_, i) => `127.${randomInt(1, 255)}.0.${i + 1}`);
  const drop = join(root, 'drop');
  for (const name of ['bin', 'own', 'lab', ...hosts]) mkdirSync(join(root, name));
  const tools = {
    dropmesh: `exec "${process.execPath}" "${program}" "$@"`,
    scp: `cp "$1" "$2" "../$(echo "$3" | tr : /)"`,
  };
  for (const [name, line] of Object.entries(tools))
    writeFileSync(join(root, 'bin', name), `#!/bin/sh\n${line}\n`, { mode: 0o755 });
  const page = readFileSync('docs/setup.md', 'utf8')
    .split('\n## ')[0]
    .replace(/host-([abc])/g, (_, letter) => hosts['abc'.indexOf(letter)])
    .replaceAll('/srv/drop', drop);
  const [init, copy, serve, status] = page.match(/(?<=```sh\n).*(?=\n)/g);
  expect(page.match(/^\d\. /gm)).toHaveLength(5);

  const env = { PATH: `${join(root, 'bin')}:${process.env.PATH}`, DROPMESH_MIN_FREE: '0' };
  const start = (machine, line) => new Process('sh', ['-ec', line], { cwd: join(root, machine), env }).start();
  async function run(line) {
    const shell = start('own', line);
    if ((await shell.exited) !== 0) throw new Error(`${line}: ${shell.output}`);
    return shell.output;
  }
  await run(init);
  await run(copy);
  // As an editor on Windows would save it.
  const watchEnv = join(root, 'lab/dropmesh/watch.env');
  writeFileSync(watchEnv, `\uFEFF${readFileSync(watchEnv, 'utf8')}DROPMESH_SETTLE=0s\n`.replaceAll('\n', '\r\n'));
  const servers = [...hosts, 'lab'].map((machine) => start(machine, `exec ${serve}`));
  onTestFinished(() => Promise.all(servers.map((server) => server.stop())));

  const bytes = randomBytes(100_000);
  dropFile(drop, 'scan.bin', bytes);
  await until('the file has left the site', () => sourcesIn(drop).length === 0, 120_000);
  // The first node may have started after the file left through the others, and then has yet to hear of the site.
  await until('all is well, and the site is listed', async () => (await run(status)).includes('lab'));

  const [folder, admin] = [join(root, hosts[0], 'dropmesh'), '. mesh/admin.env &&'];
  const settings = parseEnv(readFileSync(join(folder, 'node.env'), 'utf8'));
  const count = (uri) => withMongo(uri, (db) => db.collection('files').countDocuments());
  await until('the first node has it', async () => (await count(settings.DROPMESH_MONGO)) === 1);
  await expect(count(settings.DROPMESH_MONGO.replace(/\w+:\w+@/, ''))).rejects.toThrow('requires authentication');
  await expect(run(`${admin} DROPMESH_TOKEN= dropmesh ls`)).rejects.toThrow('a token is required');
  await expect(run(`${admin} NODE_EXTRA_CA_CERTS= dropmesh ls`)).rejects.toThrow('certificate');
  const siteToken = parseEnv(readFileSync(watchEnv, 'utf8').slice(1)).DROPMESH_TOKEN;
  await expect(run(`${admin} DROPMESH_TOKEN=${siteToken} dropmesh ls`)).rejects.toThrow('may only');
  expect(statSync(join(folder, 'key.pem')).mode & 0o777).toBe(0o600);

  // Its mongod outlives it, and the next start must deal with that.
  servers[0].child.kill('SIGKILL');
  servers[0] = start(hosts[0], `exec ${serve}`);
  await servers[0].says(/listening/);
  await until('it serves again', () => run(`${admin} dropmesh get scan.bin --scope node`));
  expect(sha256(readFileSync(join(root, 'own/scan.bin')))).toBe(sha256(bytes));
  expect(await Promise.all(servers.map((server) => server.stop()))).toEqual([0, 0, 0, 0]);
});

test.for([
  [['--hosts=https://a:7400'], 'no https:// and no port'],
  [['--hosts=a,b,A'], 'names a twice'],
  [['--hosts=a', '--sites=lab'], 'NAME=FOLDER'],
  [['--hosts=a', '--sites=lab=drop'], 'full path'],
  [['--hosts=a', '--sites=../lab=/srv/drop'], 'host names'],
])('init refuses %j, and writes nothing', async ([flags, cause]) => {
  const cwd = newFolder();
  expect(await runDropmesh(['init', ...flags], { cwd })).toEqual({ code: 2, output: expect.stringContaining(cause) });
  expect(sourcesIn(cwd)).toEqual([]);
});

test.for([
  ['DROPMESH_SETLE=0s', 'line 2: DROPMESH_SETLE is no setting'],
  ['DROPMESH_SETTLE=5', 'line 2: DROPMESH_SETTLE "5" must'],
  ['DROPMESH_FOLDER=Run #2', 'line 2: it must read'],
  ['--keep', 'line 2: it must read NAME=VALUE'],
  ["DROPMESH_NAME='lab", 'line 2: it must read'],
  ['DROPMESH_NAME=‘lab’', 'straight quotes'],
  [Buffer.from('\uFEFFDROPMESH_KEEP=true', 'utf16le'), 'as UTF-8 text'],
])('serve starts nothing if watch.env has %j', async ([line, cause]) => {
  const cwd = newFolder();
  writeFileSync(join(cwd, 'watch.env'), Buffer.concat([Buffer.from('DROPMESH_FOLDER=drop\n'), Buffer.from(line)]));
  const { code, output } = await runDropmesh(['serve', '.'], { cwd });
  expect([code > 0, output]).toEqual([true, expect.stringContaining(cause)]);
  expect(readdirSync(cwd)).toEqual(['watch.env']);
});

test('no setting is dropped or cut, however its file was typed and saved', () => {
  const path = join(newFolder(), 'watch.env');
  const lines = [
    '  # a note',
    'A=true',
    '   ',
    'export B = /srv/drop#1 # a note',
    "C='x #y'",
    'D="C:\\new"',
    'E= # none',
    'G=',
    'F=a b ',
  ];
  for (const end of ['\n', '\r\n', '\r']) {
    writeFileSync(path, `\uFEFF${lines.join(end)}`);
    expect(readSettings(path, {})).toEqual({
      A: 'true',
      B: '/srv/drop#1',
      C: 'x #y',
      D: 'C:\\new',
      E: '',
      G: '',
      F: 'a b',
    });
  }
});

test("init keeps a mesh's secrets, and serve keeps them out of a drop folder", async () => {
  const cwd = newFolder();
  const run = (...args) => runDropmesh(args, { cwd });
  expect((await run('init', '--hosts=a', `--sites=lab=${cwd}`)).code).toBe(0);
  const before = readFileSync(join(cwd, 'mesh/admin.env'));
  expect(await run('init', '--hosts=a')).toEqual({ code: 2, output: expect.stringContaining('is not empty') });
  expect(readFileSync(join(cwd, 'mesh/admin.env'))).toEqual(before);
  expect(await run('serve', 'mesh/lab')).toEqual({ code: 2, output: expect.stringContaining('must be apart') });
  expect(await run('serve', 'mesh')).toEqual({ code: 2, output: expect.stringContaining('no node.env') });
});
