import { join } from 'node:path';
import { expect } from 'vitest';
import { fileId } from '../../../shared/protocol/file.ts';
import { parseBlobName } from '../../../shared/store/keys.ts';
import { clientOf } from '../../access/support.ts';
import { until } from '../../support/wait.ts';
import { age, week } from '../../trash/support.ts';
import { expectRefused, expectRunIn } from './calls.ts';
import { nameOf } from './ledger.ts';
import { allBlobs, largeFragments, ofFiles, remainsOf, withoutBytes } from './stores.ts';

// What must hold once the faults are over. It repairs nothing itself: it lets time pass, ticks, reads and compares,
// and deletes only the unanswered uploads that nothing can repair.

const idsOf = (files) => files.map((file) => file.id).sort();

export function eventually(what, assertions) {
  return until(what, () => assertions().then(() => true), 120_000);
}

/** Also skips the hour until the collector's next lap. */
function tickAll({ nodes }) {
  const ended = { _id: 'mesh/collect', 'cursors.lap.endedAt': { $exists: true } };
  return Promise.all(
    nodes.map(async (node) => {
      await node.withStore((db) => db.collection('leases').updateOne(ended, { $unset: { cursors: 1 } }));
      await node.tick();
      for (let ticks = 0; ticks < 20 && (await node.taskTick()).more; ticks++);
    }),
  );
}

function bytesGo(world, what, ids) {
  return eventually(`the bytes of ${what} are nowhere`, async () => {
    await tickAll(world);
    for (const node of world.nodes) expect(await remainsOf(node, ids), `on ${node.name}`).toEqual([]);
  });
}

/**
 * A node of the first release keeps a restored file as an ordinary one, a millisecond later. So do all, if the only
 * store with its mark is then wiped. Gives the id that such a file came from.
 */
function unmarkedOriginOf({ deletions }, { producer, filename, timestamp, restoredFrom }) {
  const id = fileId({ producer, filename, timestamp: Date.parse(timestamp) - 1 });
  return !restoredFrom && deletions.get(id)?.restoredBesideOldNode ? id : null;
}

const originOf = (ledger, file) => file.restoredFrom ?? unmarkedOriginOf(ledger, file);

const gotNoAnswer = ({ versions }, { producer, filename }) =>
  producer === 'direct' && versions.some((one) => one.unpromised && one.filename === filename);

/**
 * An old copy of the database may name blobs that have moved since. If no other store ever had that upload whole, then
 * nothing can repair it, and the node is right to report it until a user deletes it. One with a receipt is never excused.
 */
async function deleteUnrepairable({ nodes, victim }, ledger) {
  const peers = nodes.filter((node) => node !== victim);
  for (const { id } of (await victim.status()).damaged.filter((file) => gotNoAnswer(ledger, file))) {
    const wasWhole = (db) => db.collection('files').findOne({ _id: id, storedAt: { $exists: true } });
    if ((await Promise.all(peers.map((peer) => peer.withStore(wasWhole)))).some(Boolean)) continue;
    if ((await withoutBytes(victim, await largeFragments(victim, ofFiles([id])))).length === 0) continue;
    if ((await victim.delete(id)).ok) ledger.count('unanswered uploads beyond repair');
  }
}

/** Returns the complete files, which by then are the same on every node. */
async function meshConverges(world, ledger) {
  const { nodes } = world;
  const { versions, deletions } = ledger;
  // A watcher withdraws what it will not finish. Other producers' unanswered uploads stay, as do restores that failed.
  const wasGivenUp = (file) =>
    deletions.has(file.id) || deletions.has(originOf(ledger, file)) || gotNoAnswer(ledger, file);
  const historyOf = (file) => ({
    ...file,
    versions: versions.filter(({ filename }) => filename === file.filename),
    deletions: [...deletions.values()].filter((one) => one.file.filename === file.filename),
  });
  let files = [];
  await eventually('the mesh has converged', async () => {
    await Promise.all(nodes.map((node) => node.tick()));
    await deleteUnrepairable(world, ledger);
    files = await nodes[0].files();
    const deleted = idsOf(await nodes[0].files({ state: 'deleted' }));
    for (const node of nodes) {
      const { backlog, conflicts, damaged, filesShortOfCopies } = await node.status();
      const troubles = { backlog, conflicts, damaged: damaged.map(historyOf), filesShortOfCopies };
      const none = { backlog: 0, conflicts: [], damaged: [], filesShortOfCopies: 0 };
      expect(troubles, `on ${node.name}: ${JSON.stringify(troubles)}`).toEqual(none);
      const unfinished = (await node.files({ state: 'receiving' })).filter((file) => !wasGivenUp(file));
      expect(unfinished, `unfinished on ${node.name}: ${JSON.stringify(unfinished.map(historyOf))}`).toEqual([]);
      const own = await node.files();
      expect(idsOf(own)).toEqual(idsOf(files));
      const unsettled = own.filter((file) => !file.sha256 || file.heldBy.length !== nodes.length);
      expect(unsettled, `unsettled on ${node.name}: ${JSON.stringify(unsettled)}`).toEqual([]);
      expect(idsOf(await node.files({ state: 'deleted' }))).toEqual(deleted);
    }
  });
  return files;
}

function everyNodeServes({ nodes }, files) {
  return Promise.all(
    nodes.map(async (node) => {
      for (const file of files) expect(await node.contentHash(file.id), `${file.id} on ${node.name}`).toBe(file.sha256);
    }),
  );
}

function expectLedgerKept(ledger, files) {
  const { versions, deletions, restored } = ledger;
  const stored = new Set(files.map(nameOf));
  const deleted = [...deletions.values()].map(({ file }) => file);
  const accounted = new Set([...stored, ...deleted.map(nameOf)]);
  const lost = versions.filter((version) => !version.unpromised && !accounted.has(nameOf(version)));
  expect(lost.map(nameOf), 'nothing is lost').toEqual([]);

  const dropped = new Set(versions.map(nameOf));
  const invented = [...stored].filter((name) => !dropped.has(name));
  expect(invented, 'only what was dropped is stored').toEqual([]);

  const byId = new Map([...files, ...deleted].map((file) => [file.id, `${nameOf(file)} ${originOf(ledger, file)}`]));
  const twice = [...byId.values()].filter((name, i, all) => all.indexOf(name) < i);
  expect(twice, `no drop is stored twice, and no file restored twice: ${twice}`).toEqual([]);
  const gone = restored.filter((id) => !byId.has(id));
  expect(gone, 'what was restored stays').toEqual([]);
}

/** Resolves with the runs that are complete. */
async function runsAreTrue(world, ledger, files) {
  const stored = new Set(files.filter((file) => !unmarkedOriginOf(ledger, file)).map(nameOf));
  const isWhole = ({ producer, name, hashes }) =>
    Object.entries(hashes).every(([path, sha256]) =>
      stored.has(nameOf({ producer, filename: `${name}/${path}`, sha256 })),
    );
  const promised = [...ledger.runs.values()].filter((run) => run.promised);
  const whole = promised.filter(isWhole);
  const namesOn = async (node, matches) => {
    const { runs } = await clientOf(node).runs({ limit: 1000 });
    return runs.flatMap((run) => (ledger.runs.get(run.name).promised && matches(run) ? run.name : [])).sort();
  };
  const names = whole.map(({ name }) => name).sort();
  await eventually('the runs that are whole are complete, and delivered', async () => {
    await tickAll(world);
    for (const node of world.nodes) {
      const complete = await namesOn(node, ({ state }) => state === 'complete');
      expect(complete, `${node.name} has ${complete} and not ${names}`).toEqual(names);
    }
    const delivered = await namesOn(world.keeper, ({ deliveredTo }) => deliveredTo.length > 0);
    const undelivered = names.filter((name) => !delivered.includes(name));
    const exports = (await clientOf(world.keeper).tasks()).tasks.filter(({ type }) => type === 'export');
    const deleted = [...ledger.deletions.values()].map(({ file }) => file.filename);
    expect(undelivered, `${undelivered} not delivered: ${JSON.stringify({ exports, deleted })}`).toEqual([]);
  });
  for (const run of whole) expectRunIn(join(world.delivery, run.producer), run, 'is delivered');
  return whole;
}

/** A write that was on its way while the place was wiped lands without a stamp, and the node is right to report it. */
function isLeftOfWipe({ nodes }, { node, kind, subject }) {
  const { places } = nodes.find(({ name }) => name === node);
  return kind === 'blobs-shared' && Object.values(places).some(({ wiped }) => wiped.has(subject.split(' ').at(-1)));
}

/** An old copy of the database knows nothing of an upload that reached no peer, and the node must keep and report its blobs. */
async function isLeftOfRestore({ victim }, { node, kind }) {
  if (kind !== 'blobs-unknown' || node !== victim.name) return false;
  const known = new Set(await victim.withStore((db) => db.collection('files').distinct('_id')));
  const blobs = (await allBlobs(victim)).flatMap((key) => parseBlobName(key.slice(key.indexOf('/') + 1)) ?? []);
  return blobs.some(({ id }) => !known.has(id));
}

/** One more move must end with every byte where the node's settings want it. */
async function bytesAreInPlace(world, node, files) {
  const { folder, s3, cold } = node.places;
  const wanted = [{ folder, s3 }[node.hot], ...(cold ? [cold] : [])];
  await eventually(`the bytes of ${node.name} are in place`, async () => {
    const fragments = await largeFragments(node, ofFiles(idsOf(files)));
    const misplaced = fragments.filter(({ place }) => !wanted.includes(place));
    if (misplaced.length > 0) await node.post('/tasks', JSON.stringify({ type: 'move-blobs' }));
    await tickAll({ nodes: [node] });
    expect(misplaced.map(({ _id }) => _id)).toEqual([]);
    expect(fragments.length, 'the blob store was put to work').toBeGreaterThan(10);
    expect(await withoutBytes(node, fragments)).toEqual([]);
    const findings = [];
    for (const finding of (await node.status()).findings) {
      if (!finding.kind.startsWith('blobs-') || finding.level === 'note') continue;
      if (!isLeftOfWipe(world, finding) && !(await isLeftOfRestore(world, finding))) findings.push(finding);
    }
    expect(findings, JSON.stringify(findings)).toEqual([]);
  });
}

/** Resolves with the stored files, and the complete runs. */
export async function judge({ world, ledger }) {
  const { nodes } = world;
  const deletions = [...ledger.deletions.values()];
  await bytesGo(world, 'purged files', idsOf(deletions.flatMap(({ file, purged }) => (purged ? file : []))));
  // Reading is what finds flipped bits.
  await everyNodeServes(world, await meshConverges(world, ledger));
  const files = await meshConverges(world, ledger);
  expectLedgerKept(ledger, files);

  for (const node of nodes) {
    for (const { file } of deletions.filter(({ certain }) => certain))
      expect((await node.request(`/files/${file.id}/content`)).status, 'deleted stays deleted').toBe(410);
    for (const secret of ledger.revoked) await expectRefused(node, secret);
  }
  const runs = await runsAreTrue(world, ledger, files);

  await Promise.all(nodes.map((node) => node.withStore((db) => age({ db }, week))));
  await bytesGo(world, 'deleted files, after their week,', idsOf(await nodes[0].files({ state: 'deleted' })));
  await Promise.all(nodes.map((node) => bytesAreInPlace(world, node, files)));

  // With every link cut, no node can borrow a fragment that it should hold itself.
  await world.eachAlone((node) => everyNodeServes({ nodes: [node] }, files));
  return { files, runs };
}
