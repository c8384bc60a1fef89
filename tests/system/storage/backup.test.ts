import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { sha256 } from '../../support/files.ts';
import { installMongoTools, installRclone } from '../../support/install.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { startGarage } from '../../support/s3-servers.ts';
import { until } from '../../support/wait.ts';
import { blockWith, Operator, restartWith, sampleFiles, upload } from './backup-manual.ts';

let s3: Awaited<ReturnType<typeof startGarage>>;
beforeAll(async () => {
  await Promise.all([installMongoTools(), installRclone()]);
  s3 = await startGarage();
});
afterAll(() => s3?.remove());

const targets = {
  mongo: () => 'mongo',
  'a folder': (mesh) => mesh.folder(),
  'a bucket': async () => `s3://${await s3.makeBucket()}/dropmesh`,
};

/** Two nodes, a backup of node a, and one file that is newer than the backup. Hashes are by id. */
async function afterBackup(kind) {
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri')), freshDatabase(inject('mongoUri'))], {
    env: s3.env,
  });
  onTestFinished(() => mesh.close());
  const [[a, b], target, saved] = [mesh.nodes, await targets[kind](mesh), {}];
  await restartWith(a, '--blobs', target);
  for (const [filename, bytes] of Object.entries(sampleFiles()))
    saved[await upload(a, filename, bytes)] = sha256(bytes);
  await mesh.converge(5);
  const operator = await Operator.of(a, target, mesh.folder(), s3.env);
  await operator.backUp();
  const bytes = randomBytes(2 * MiB);
  const newer = await upload(a, 'newer', bytes);
  await mesh.converge(6);

  async function lose(...what) {
    await Promise.all([a.process.kill(), b.process.kill()]);
    if (what.includes('catalogue')) await a.withStore((db) => db.dropDatabase());
    if (!what.includes('blobs') || target === 'mongo') return;
    await operator.run('rclone delete --rmdirs "$BLOBS"');
    expect((await operator.shell('rclone -q lsf -R --files-only "$BLOBS"')).output).toBe('');
  }
  async function scrub() {
    const scheduler = mesh.run(['tick', '--nodes', a.url, '--every', '100ms']);
    return operator.shell(blockWith('start scrub')).finally(() => scheduler.stop());
  }
  return { mesh, a, b, operator, lose, scrub, saved, newer, all: { ...saved, [newer]: sha256(bytes) } };
}

/** Its peer must be stopped, or it could borrow the bytes. */
async function expectHolds(node, hashes) {
  const held = {};
  for (const { id } of await node.files()) held[id] = await node.contentHash(id);
  expect(held).toEqual(hashes);
}

describe.each(Object.keys(targets))("the manual's backup of a node with %s", (kind) => {
  test('restores every file with no peer to help, and the node then catches up', async () => {
    const { mesh, a, b, operator, lose, scrub, saved, newer, all } = await afterBackup(kind);
    const [{ id: deleted }] = await a.files({ filename: 'logs/text.log' });
    await a.delete(deleted);
    await mesh.converge(5);
    await lose('catalogue', 'blobs');

    await operator.restore();
    expect(await scrub()).toMatchObject({ code: 0 });
    await expectHolds(a, saved);

    await b.start();
    await until('a has what it missed', async () => {
      await Promise.all([a.tick(), b.tick()]);
      const ids = (await a.files()).map(({ id }) => id);
      return ids.includes(newer) && !ids.includes(deleted);
    });
    await b.process.stop();
    delete all[deleted];
    await expectHolds(a, all);
  });

  test('gives a deleted file back under its producer and its name', async () => {
    const { mesh, a, b, operator, saved } = await afterBackup(kind);
    const [old] = await a.files({ filename: 'scans/report.pdf' });
    await a.purge(old.id);
    await mesh.converge(5);

    await operator.run(blockWith(' rescued '));
    await mesh.converge(6);
    const [file] = await b.files({ producer: 'site1', filename: 'scans/report.pdf' });
    expect([await b.contentHash(file.id), file.mtime]).toEqual([saved[old.id], old.mtime]);
  });
});

describe.each(['a folder', 'a bucket'])('a catalogue and %s of different ages', (kind) => {
  test('an older catalogue keeps and reports the newer blobs, and gets their file from a peer', async () => {
    const { mesh, a, b, operator, lose, scrub, saved, newer, all } = await afterBackup(kind);
    await lose('catalogue');
    await operator.restore(['rclone']);
    expect(await scrub()).toMatchObject({ code: 0 });
    await expectHolds(a, saved);
    await until('the blobs are reported', async () => {
      await a.taskTick();
      return (await a.status()).findings.some(({ kind }) => kind === 'blobs-unknown');
    });
    expect((await operator.shell('rclone lsf -R "$BLOBS"')).output).toContain(newer);

    await b.start();
    await mesh.converge(6);
    await b.process.stop();
    await expectHolds(a, all);
  });

  test("an older catalogue needs the backup's blobs for bytes that have moved since", async () => {
    const { mesh, a, operator, lose, scrub, saved } = await afterBackup(kind);
    await restartWith(a, '--cold-blobs', mesh.folder(), '--cold-after', '0');
    await until('the bytes have moved', () => a.taskTick().then(async () => (await a.status()).places[0].bytes === 0));
    await lose('catalogue');
    a.process.args.splice(-2);
    await operator.restore(['rclone']);
    expect(await scrub()).toMatchObject({ code: 1 });
    expect((await a.status()).damaged).toHaveLength(2);

    await operator.restore(['mongorestore']);
    expect(await scrub()).toMatchObject({ code: 0 });
    await expectHolds(a, saved);
  });

  test('with older blobs the scrub reports the newer file, and mends it once a peer answers', async () => {
    const { a, b, operator, lose, scrub, saved, newer, all } = await afterBackup(kind);
    await lose('blobs');
    await operator.restore(['mongorestore']);
    expect(await scrub()).toMatchObject({ code: 1, output: expect.stringContaining(newer) });
    expect((await a.status()).damaged.map(({ id }) => id)).toEqual([newer]);
    await expectHolds(a, saved);

    await b.start();
    await until('a has met b again', async () => (await a.tick()).failing?.length === 0);
    expect(await scrub()).toMatchObject({ code: 0 });
    await b.process.stop();
    await expectHolds(a, all);
  });
});
