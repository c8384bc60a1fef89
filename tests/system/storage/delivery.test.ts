import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { clientOf, makeRun, writeTree } from '../../runs/support.ts';
import { sha256 } from '../../support/files.ts';
import { installRclone } from '../../support/install.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { Process, program } from '../../support/process.ts';
import { startGarage, startMinio } from '../../support/s3-servers.ts';
import { until } from '../../support/wait.ts';
import { runTask } from '../../tasks/support.ts';
import { Bucket } from '../places.ts';

describe.each([
  ['Garage', startGarage],
  ['MinIO', startMinio],
])('an export to %s', (_name, startServer) => {
  let server: Awaited<ReturnType<typeof startServer>>;
  beforeAll(async () => {
    server = await startServer();
  });
  afterAll(() => server?.remove());

  async function start({ config = (name) => `{"tasks": {"folders": {"out": "s3://${name}/in"}}}`, env = {} } = {}) {
    const bucket = await Bucket.on(server);
    const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))], { env: { ...server.env, ...env } });
    onTestFinished(() => mesh.close());
    const [node] = mesh.nodes;
    writeFileSync(join(mesh.root, 'config.json'), config(bucket.name));
    await node.restart(['--config', join(mesh.root, 'config.json')]);
    const put = (filename, body, timestamp?) => clientOf(node).put(body, { producer: 'p1', filename, timestamp });
    return { bucket, mesh, node, put };
  }

  test('writes plain objects, large ones in parts, and replaces only its own', async () => {
    const { bucket, node, put } = await start();
    const files = { empty: Buffer.alloc(0), 'a b+ü%20&?#.txt': Buffer.from('one'), large: randomBytes(35 * MiB) };
    for (const [name, body] of Object.entries(files)) await put(name, body, 1);
    await put('taken', 'ours');
    await put('n'.repeat(200).concat('/').repeat(6).concat('x'), 'x');
    await bucket.overwrite('in/p1/taken', 'theirs');
    const first = await runTask(node, 'export');
    expect(first.outcomes).toEqual({ written: 3 });
    expect(Object.values(first.errors).sort()).toEqual([
      expect.stringContaining('at most 1024 bytes'),
      expect.stringContaining('no older version'),
    ]);
    for (const [name, body] of Object.entries(files))
      expect(sha256(await bucket.read(`in/p1/${name}`))).toBe(sha256(body));
    await put('empty', 'filled', 2);
    expect((await runTask(node, 'export')).outcomes).toEqual({ written: 1, unchanged: 2, superseded: 1 });
    expect([`${await bucket.read('in/p1/empty')}`, `${await bucket.read('in/p1/taken')}`]).toEqual([
      'filled',
      'theirs',
    ]);
  });

  test('has the server refuse bytes that change on the way', async () => {
    let spoilt = 0;
    const relay = createServer((near) => {
      const far = connect(new URL(server.url).port, '127.0.0.1');
      near.on('data', (chunk) => {
        const at = chunk.indexOf('the bytes');
        if (at >= 0 && spoilt++ === 0) chunk[at] ^= 1;
        far.write(chunk);
      });
      far.pipe(near);
      for (const socket of [near, far])
        socket.on('error', () => undefined).on('close', () => [near.destroy(), far.destroy()]);
    });
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void relay.close());
    const { bucket, node, put } = await start({
      env: { AWS_ENDPOINT_URL: `http://127.0.0.1:${relay.address().port}` },
    });
    await put('x', 'the bytes');
    expect((await runTask(node, 'export')).outcomes).toEqual({ written: 1 });
    expect([spoilt, `${await bucket.read('in/p1/x')}`]).toEqual([2, 'the bytes']);
  });

  test('waits for a server that is away, says so, and then delivers', async () => {
    const { bucket, mesh, node } = await start();
    mesh.run(['tick', '--nodes', node.url, '--every', '100ms']);
    await clientOf(node).startTask({ type: 'export', params: { runs: true, follow: true } });
    const delivered = ({ id }) =>
      until('it is delivered', async () => (await clientOf(node).run(id)).deliveredTo.length);
    await delivered(await makeRun(node, 'r1', { x: 'one', DONE: '' }));
    await server.stop();
    onTestFinished(() => server.start());
    const run = await makeRun(node, 'r1', { x: 'two', DONE: '' });
    const waits = async () =>
      (await node.status()).findings.some(({ message }) => /waits: the bucket out .* is away/.test(message));
    await until('it is a finding', waits);
    await server.start();
    await delivered(run);
    expect(await bucket.keys()).toEqual(['in/p1/r1/DONE', 'in/p1/r1/SHA256SUMS', 'in/p1/r1/x']);
    expect(`${await bucket.read('in/p1/r1/SHA256SUMS')}`).toContain(`${sha256('two')}  x\n`);
    await until('the finding has gone', async () => !(await waits()));
  });

  test("the manual's recipe, from an instrument's folder to a command that starts once", async () => {
    const blocks = [...readFileSync('docs/recipes.md', 'utf8').matchAll(/^```\w+\n(.*?)^```/gms)].map(
      ([, code]) => code,
    );
    const block = (text, bucket = '') => blocks.find((code) => code.includes(text)).replaceAll('lab-runs', bucket);
    const { bucket, mesh, node } = await start({ config: (name) => block('"tasks"', name) });
    const [cwd, instrument, bin] = [mesh.folder(), mesh.folder(), mesh.folder()];
    writeFileSync(join(bin, 'dropmesh'), `#!/bin/sh\nexec node '${program}' "$@"`, { mode: 0o755 });
    const env = {
      ...server.env,
      PATH: [bin, dirname(process.execPath), join(await installRclone(), 'bin'), process.env.PATH].join(delimiter),
      ...{ HOME: cwd, DROPMESH_URL: node.url, DROPMESH_NODES: node.url, AWS_CA_BUNDLE: '' },
      ...{ RCLONE_CONFIG_LAB_TYPE: 's3', RCLONE_CONFIG_LAB_PROVIDER: 'Other', RCLONE_CONFIG_LAB_ENV_AUTH: 'true' },
      RCLONE_CONFIG_LAB_ENDPOINT: server.url,
    };
    const shell = (code) => {
      const process = new Process('bash', ['-ec', code.replace(/^dropmesh/m, 'exec dropmesh')], { cwd, env }).start();
      mesh.processes.push(process);
      return process;
    };
    mesh.run(['tick', '--nodes', node.url]);
    shell(block('--marker').replace('/data/runs', instrument));
    expect(await shell(block('task start')).exited).toBe(0);
    writeFileSync(join(cwd, 'pipeline.sh'), block('rclone copy', bucket.name));
    const pipeline = shell(block('--delivered'));
    const inbox = shell(block('inbox.state'));
    for (const name of ['run 1', 'run 2']) {
      writeTree(join(instrument, name), { 'reads/1.fastq': randomBytes(MiB), DONE: 'done' });
      await pipeline.says(new RegExp(`${name} is ready`));
    }
    await inbox.says(/(saved inbox\/\w{32}\n){4}/);
    expect(await pipeline.stop()).toBe(0);
    expect(pipeline.output.match(/.* is ready|.*again in.*/g)).toEqual(['run 1 is ready', 'run 2 is ready']);
  });
});
