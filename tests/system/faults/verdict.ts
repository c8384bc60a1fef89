import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { limits } from '../../../shared/base/limits.ts';
import { heldIn, sha256, sourcesIn } from '../../support/files.ts';
import { until } from '../../support/wait.ts';
import { age, week } from '../../trash/support.ts';

const healMs = 120_000;
const nameOf = ({ producer, filename, sha256 }) => `${producer} ${filename} ${sha256}`;
const ids = (files) => files.map((file) => file.id).sort();

function eventually(what, assertions) {
  return until(what, () => assertions().then(() => true), healMs);
}

/** A source may stay only if its file was deleted before the watcher had the receipt. */
async function foldersDrain({ watchers }, { deletions }) {
  const deleted = new Set([...deletions.values()].map(({ file }) => nameOf(file)));
  await eventually('the folders are drained', async () => {
    for (const { name: producer, folder } of watchers) {
      const left = sourcesIn(folder).map((filename) => {
        return nameOf({ producer, filename, sha256: sha256(readFileSync(join(folder, filename))) });
      });
      const held = heldIn(folder).filter((path) => {
        const hash = sha256(readFileSync(path));
        return ![...deleted].some((name) => name.endsWith(hash));
      });
      expect([...left.filter((name) => !deleted.has(name)), ...held]).toEqual([]);
    }
  });
}

/** Returns the complete files, which by then are the same on every node. */
async function meshConverges({ nodes }, { versions, deletions }) {
  // An upload that was given up stays unfinished if the one store that had it whole was wiped, and so does a post that
  // got no answer. Neither had a receipt; whether anything is lost is checked apart from this.
  const wasGivenUp = ({ id, producer, filename, restoredFrom }) =>
    deletions.has(id) ||
    deletions.has(restoredFrom) ||
    versions.some((v) => v.overwritten && v.producer === producer && v.filename === filename);
  let files = [];
  await eventually('the mesh has converged', async () => {
    await Promise.all(nodes.map((node) => node.withStore((db) => age({ db }, week)).then(() => node.tick())));
    files = await nodes[0].files();
    const deleted = ids(await nodes[0].files({ state: 'deleted' }));
    for (const node of nodes) {
      expect(await node.status()).toMatchObject({ backlog: 0, conflicts: [], damaged: [], filesShortOfCopies: 0 });
      const unfinished = (await node.files({ state: 'receiving' })).filter((file) => !wasGivenUp(file));
      expect(unfinished, `unfinished on ${node.name}: ${JSON.stringify(unfinished)}`).toEqual([]);
      const own = await node.files();
      expect(ids(own)).toEqual(ids(files));
      const unsettled = own.filter((file) => !file.sha256 || file.heldBy.length !== 3);
      expect(unsettled, `unsettled on ${node.name}: ${JSON.stringify(unsettled)}`).toEqual([]);
      expect(ids(await node.files({ state: 'deleted' }))).toEqual(deleted);
      const buried = { _id: { $in: deleted.map((id) => new RegExp(`^${id}`)) } };
      await node.withStore(async (db) => {
        for (const name of ['fragments', 'blobs']) expect(await db.collection(name).countDocuments(buried)).toBe(0);
      });
    }
  });
  return files;
}

async function everyNodeServes({ nodes }, files) {
  await Promise.all(
    nodes.map(async (node) => {
      for (const file of files) expect(await node.contentHash(file.id), `${file.id} on ${node.name}`).toBe(file.sha256);
    }),
  );
}

/** A blob that a crash left without a record waits for the collector's next lap, so the hour until then is skipped. */
async function deletedBlobsGo(node) {
  const [{ storeId }, deleted] = [await node.status(), ids(await node.files({ state: 'deleted' }))];
  const ended = { _id: 'mesh/collect', 'cursors.lap.endedAt': { $exists: true } };
  await eventually(`no blob of ${node.name} is a deleted file's`, async () => {
    await node.withStore((db) => db.collection('leases').updateOne(ended, { $unset: { cursors: 1 } }));
    await node.taskTick();
    expect((await node.place.blobs(storeId)).filter((key) => deleted.some((id) => key.includes(id)))).toEqual([]);
  });
}

/** A write that was on its way while the place was wiped lands without a stamp, and the node is right to report it. */
function isLeftOfWipe({ place }, { kind, subject }) {
  return kind === 'blobs-shared' && place.wiped.has(subject.split(' ').at(-1));
}

/** Returns how many fragments of these files are large. */
async function bytesAreInPlace({ nodes }, node, files) {
  const { storeId, findings } = await node.status();
  for (const finding of findings.filter(({ kind, level }) => kind.startsWith('blobs-') && level !== 'note')) {
    const finder = nodes.find(({ name }) => name === finding.node);
    expect(isLeftOfWipe(finder, finding), finding.message).toBe(true);
  }
  const large = { _id: { $in: files.map(({ id }) => new RegExp(`^${id}`)) }, length: { $gt: limits.inlineBytes } };
  const records = await node.withStore((db) => db.collection('fragments').find(large).toArray());
  expect(records.length, 'the blob store was put to work').toBeGreaterThan(20);
  if (!node.place) return records.length;
  const there = new Set(await node.place.blobs(storeId));
  expect(records.filter(({ blob }) => !there.has(`${storeId}/${blob?.key}`))).toEqual([]);
  expect(await node.withStore((db) => db.collection('blobs').countDocuments())).toBe(0);
  await deletedBlobsGo(node);
  return records.length;
}

/** Heals nothing itself: it only lets the trash grow old, ticks, reads and compares. Returns how many files and large fragments the mesh holds. */
export async function judge(world, workload) {
  const { versions, deletions } = workload;
  await foldersDrain(world, workload);
  // Reading is what finds flipped bits.
  await everyNodeServes(world, await meshConverges(world, workload));
  const files = await meshConverges(world, workload);

  const stored = new Set(files.map(nameOf));
  const deleted = new Set([...deletions.values()].map(({ file }) => nameOf(file)));
  const lost = versions.filter((version) => !version.overwritten).map(nameOf);
  expect(
    lost.filter((name) => !stored.has(name) && !deleted.has(name)),
    'nothing is lost',
  ).toEqual([]);

  const dropped = new Set(versions.map(nameOf));
  expect(
    [...stored].filter((name) => !dropped.has(name)),
    'only what was dropped is stored',
  ).toEqual([]);

  const byId = new Map(
    [...files, ...[...deletions.values()].map(({ file }) => file)].map((file) => [
      file.id,
      `${nameOf(file)} ${file.restoredFrom}`,
    ]),
  );
  expect(
    [...byId.values()].filter((name, i, all) => all.indexOf(name) < i),
    'no drop is stored twice, and no file restored twice',
  ).toEqual([]);
  expect(
    workload.restored.filter((id) => !byId.has(id)),
    'what was restored stays',
  ).toEqual([]);

  for (const { file } of [...deletions.values()].filter(({ certain }) => certain)) {
    for (const node of world.nodes) {
      expect((await node.request(`/files/${file.id}/content`)).status, 'deleted stays deleted').toBe(410);
    }
  }

  const [inBlobs] = await Promise.all(world.nodes.map((node) => bytesAreInPlace(world, node, files)));

  // With every link cut, no node can borrow a fragment that it should hold itself.
  for (const link of world.links) link.fault = () => undefined;
  await everyNodeServes(world, files);

  const crashed = [...world.nodes, ...world.watchers].filter(({ process }) => !process.alive);
  expect(
    crashed.map(({ name }) => name),
    'no process ended by itself',
  ).toEqual([]);
  return { files: files.length, inBlobs };
}
