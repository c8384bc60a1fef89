import { randomBytes } from 'node:crypto';
import { cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { KiB } from '../../../shared/base/limits.ts';
import { encodeJsonFragment } from '../../../shared/protocol/json-fragment.ts';
import { sha256, sourcesIn } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { blockWith, Operator, restartWith, sampleFiles, upload } from './backup-manual.ts';

const mtime = 1_700_000_000_123;
/** The hash of each file by the path that it is to get, and the ids by name. */
const [expected, ids] = [{}, {}];
let [mesh, node, operator] = [];

// One store with every way of keeping bytes: it starts with MongoDB, gets a folder, and then a key.
beforeAll(async () => {
  mesh = await Mesh.start([freshDatabase(inject('mongoUri'))]);
  [node] = mesh.nodes;
  const [blobs, folder] = [mesh.folder(), mesh.folder()];
  operator = await Operator.of(node, blobs, folder);
  await operator.run(blockWith('>blob.key'));
  const stages = { mongo: [], plain: ['--blobs', blobs], encrypted: ['--blob-key', join(folder, 'blob.key')] };
  for (const [stage, flags] of Object.entries(stages)) {
    await restartWith(node, ...flags);
    for (const [name, bytes] of Object.entries(sampleFiles())) {
      ids[`${stage}/${name}`] = await upload(node, `${stage}/${name}`, bytes, { mtime });
      expected[`site1/${stage}/${name}`] = sha256(bytes);
    }
  }
  await upload(node, 'twice', 'old', { timestamp: 1_700_000_001_000 });
  await upload(node, 'twice', 'new', { timestamp: 1_700_000_002_000 });
  Object.assign(expected, { 'site1/twice-1700000001000': sha256('old'), 'site1/twice': sha256('new') });
  for (const name of ['../../outside', 'n'.repeat(300)]) expected[await upload(node, name, name)] = sha256(name);
  await node.delete(await upload(node, 'deleted', randomBytes(100 * KiB)));

  // A bare file, whose fragments arrive one by one and out of order.
  const pieces = [randomBytes(40 * KiB), randomBytes(30 * KiB)];
  const head = { producer: 'java', filename: 'bare', timestamp: mtime, total: 2 };
  for (const index of [2, 1])
    await node.json('/ingest', { method: 'POST', body: encodeJsonFragment(head, index, pieces[index - 1]) });
  expected['java/bare'] = sha256(Buffer.concat(pieces));

  await operator.backUp();
  await node.process.stop();
  rmSync(blobs, { recursive: true });
});
afterAll(() => mesh.close());

/** Runs the manual's command with more flags, or with another folder of blobs. */
async function recover(flags, blobs = '$BACKUP/blobs') {
  const out = join(operator.folder, 'recovered');
  rmSync(out, { recursive: true, force: true });
  const command = blockWith(' recovered ').replace('/dropmesh_a', new URL(node.uri).pathname);
  const { code, output } = await operator.shell(`${command.replace('$BACKUP/blobs', blobs).trim()} ${flags}`);
  const files = Object.fromEntries(sourcesIn(out).map((path) => [path, sha256(readFileSync(join(out, path)))]));
  return { code, files, failed: (output.match(/(?<=^not recovered: )\w+/gm) ?? []).sort(), out };
}

function expectedWithout(...names) {
  return Object.fromEntries(Object.entries(expected).filter(([path]) => !names.includes(path.replace('site1/', ''))));
}

test('the script imports only what comes with Node', () => {
  const imported = readFileSync('examples/recover.mjs', 'utf8').match(/(?<=\bfrom ')[^']+|\bimport\(|\brequire\(/g);
  expect(imported.filter((name) => !name.startsWith('node:'))).toEqual([]);
});

test('it recovers every file byte for byte, however its fragments are kept', async () => {
  const records = await node.withStore((db) => db.collection('fragments').find().toArray());
  const wayOf = ({ data, blob }) => (data ? 'record' : !blob ? 'mongo' : blob.encrypted ? 'encrypted' : 'plain');
  expect(new Set(records.map((record) => `${wayOf(record)} ${record.codec}`))).toEqual(
    new Set(['record', 'mongo', 'plain', 'encrypted'].flatMap((way) => [`${way} none`, `${way} br`])),
  );
  expect(records.some(({ blob }) => blob?.encrypted && blob.offset > 0)).toBe(true);

  const { code, files, out } = await recover('--key blob.key');
  expect([code, files]).toEqual([0, expected]);
  expect(Math.round(statSync(join(out, 'site1/plain/zeros')).mtimeMs)).toBe(mtime);
});

test.each([
  ['no key', ''],
  ['another key', '--key <(openssl rand -hex 32)'],
])('with %s it names the encrypted files, and recovers the rest', async (_, flags) => {
  const lost = ['encrypted/scans/report.pdf', 'encrypted/logs/text.log'];
  const { code, files, failed } = await recover(`${flags} --prefix encrypted/`);
  expect([code, failed]).toEqual([1, lost.map((name) => ids[name]).sort()]);
  expect(Object.keys(files)).toEqual(['empty', 'notes/small.txt', 'zeros'].map((name) => `site1/encrypted/${name}`));
});

test('it looks in each folder of blobs, and writes no file whose blob is changed, short or missing', async () => {
  const [hot, cold] = [mesh.folder(), mesh.folder()];
  cpSync(join(operator.folder, 'backup/blobs'), hot, { recursive: true });
  const blobOf = (name) => readdirSync(hot, { recursive: true }).find((path) => path.includes(ids[name]));
  const change = (name, how) => writeFileSync(join(hot, blobOf(name)), how(readFileSync(join(hot, blobOf(name)))));
  cpSync(join(hot, blobOf('plain/logs/text.log')), join(cold, blobOf('plain/logs/text.log')));
  for (const name of ['plain/logs/text.log', 'encrypted/logs/text.log']) rmSync(join(hot, blobOf(name)));
  change('plain/scans/report.pdf', (bytes) => bytes.fill(bytes[5] ^ 1, 5, 6));
  change('encrypted/scans/report.pdf', (bytes) => bytes.subarray(0, -1));

  const lost = ['plain/scans/report.pdf', 'encrypted/scans/report.pdf', 'encrypted/logs/text.log'];
  const { code, files, failed } = await recover(`--blobs ${cold} --key blob.key`, hot);
  expect([code, failed, files]).toEqual([1, lost.map((name) => ids[name]).sort(), expectedWithout(...lost)]);
});
