import { once } from 'node:events';
import { expect, inject, onTestFinished, test } from 'vitest';
import { KiB } from '../../shared/base/limits.ts';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { reservePort } from '../support/ports.ts';
import { Process, program } from '../support/process.ts';
import { openUpload, randomFile, send } from '../support/requests.ts';
import { until } from '../support/wait.ts';

test('SIGTERM in mid-upload finishes what arrives, drops what stalls, and ends within 10 s', async () => {
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))]);
  onTestFinished(() => mesh.close());
  const [node] = mesh.nodes;
  const [arriving, stalled] = ['arriving', 'stalled'].map((name) => randomFile(name, 4, 64 * KiB));
  const [upload, stalledUpload] = await Promise.all(
    [arriving, stalled].map(async ({ batch }) => {
      const upload = openUpload(`${node.url}/ingest`, { 'content-length': batch.length, expect: '100-continue' });
      await once(upload, 'continue');
      upload.write(batch.subarray(0, -10));
      return upload;
    }),
  );

  const signalledAt = performance.now();
  const exited = node.process.stop();
  await until('the node takes no new request', () =>
    node.request('/health').then(
      () => false,
      () => true,
    ),
  );
  upload.end(arriving.batch.subarray(-10));
  expect(JSON.parse((await upload.reply).body).files[0].receipt.sha256).toBe(arriving.part.manifest.sha256);
  expect((await stalledUpload.reply).status).not.toBe(200);
  expect(await exited).toBe(0);
  expect(performance.now() - signalledAt).toBeLessThan(10_000);

  await node.start();
  expect((await node.content(arriving.id)).equals(arriving.bytes)).toBe(true);
  expect((await node.request(`/files/${stalled.id}`)).status).toBe(404);
  expect((await send(node, stalled)).receipt.sha256).toBe(stalled.part.manifest.sha256);
});

test('a command that npm started stops when the shell between them dies of SIGTERM', async () => {
  const command = [process.execPath, program, 'tick', '--nodes', `http://127.0.0.1:${await reservePort()}`];
  const options = { env: { npm_lifecycle_event: 'start' }, detached: true };
  const shell = new Process('sh', ['-c', '"$@"; true', 'sh', ...command], options).start();
  onTestFinished(() => shell.alive && process.kill(-shell.child.pid, 'SIGKILL'));
  await shell.says(/ticking/);
  shell.stop();
  // Its output stays open for as long as the command runs.
  await until('the command has ended', () => !shell.alive);
});
