import { closeSync, fstatSync, fsyncSync, futimesSync, openSync, readFileSync, writeSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { dropFile, heldIn, sha256, sourcesIn } from '../../../support/files.ts';
import { runDropmesh } from '../../../support/process.ts';
import { until } from '../../../support/wait.ts';
import { nameOf, someBytes } from '../ledger.ts';
import { eventually } from '../verdict.ts';
import { empty } from './faults.ts';

// What users do in the drop folders. The scanner's files are rewritten and deleted; the instrument makes runs.

function sync(path) {
  const fd = openSync(path);
  fsyncSync(fd);
  closeSync(fd);
}

/** It is on the disk, so that no power cut can take it but through the product's fault. */
function dropDurably({ name, folder }, ledger, filename, bytes) {
  dropFile(folder, filename, bytes, { flush: true });
  sync(dirname(join(folder, filename)));
  ledger.expect(name, filename, bytes);
  ledger.count('drops');
}

export function drop({ world: { scanner, instrument }, ledger, random }) {
  const site = random.chance(75) ? scanner : instrument;
  if (site.isClosed) return;
  if (site === instrument && random.chance(30)) {
    const { run, tree } = ledger.newRun(site.name, random);
    for (const [path, bytes] of tree) dropDurably(site, ledger, `${run.name}/${path}`, bytes);
    run.promised = true;
    ledger.count('runs');
    return;
  }
  const bytes = someBytes(random);
  // Now and then a name that has left the folder comes again. Empty files all have the same bytes, so never those.
  const earlier = random.pick(ledger.versions.filter(({ producer }) => producer === scanner.name))?.filename;
  const reuse = site === scanner && random.chance(15) && bytes.length > 0 && !sourcesIn(site.folder).includes(earlier);
  const folder = site === scanner ? random.pick(['', 'scans/', 'scans/deep/']) : '';
  dropDurably(site, ledger, (reuse && earlier) || folder + ledger.newName('file'), bytes);
}

/** Changes a source in place: one in the folder, or a held one, as a writer with an old handle would. */
export function rewrite({ world, ledger, random }) {
  const { name, folder, isClosed } = world.scanner;
  if (isClosed) return;
  let fd: number;
  try {
    const paths = random.chance(50) ? heldIn(folder) : sourcesIn(folder).map((path) => join(folder, path));
    fd = openSync(random.pick(paths), 'r+');
  } catch {
    return; // None is there, or it has just left.
  }
  try {
    const [bytes, { atimeMs, mtimeMs }] = [readFileSync(fd), fstatSync(fd)];
    if (bytes.length === 0) return;
    const old = ledger.versions.find((version) => version.sha256 === sha256(bytes));
    const append = random.chance(40);
    const [patch, at] = [random.bytes(16), append ? bytes.length : random.int(0, bytes.length - 16)];
    writeSync(fd, patch, 0, patch.length, at);
    if (!append) futimesSync(fd, atimeMs / 1000, mtimeMs / 1000);
    // What is written to a file that was unlinked already has never been in the folder.
    const isUnlinked = fstatSync(fd).nlink === 0;
    fsyncSync(fd);
    old.unpromised = true;
    const now = Buffer.concat([bytes.subarray(0, at), patch, bytes.subarray(at + patch.length)]);
    ledger.expect(name, old.filename, now, isUnlinked);
    ledger.count('rewrites');
  } finally {
    closeSync(fd);
  }
}

/** The last file comes while the watcher is frozen, and so after a yes that the nodes still have. */
export function wipeWhenSafe({ world, ledger, random }) {
  const site = world.instrument;
  const isSafeOn = async (node) => {
    const { producers } = await sleep(1000).then(() => node.json('/status?scope=node'));
    return producers.find(({ name }) => name === site.name)?.safeToWipe === 'yes' && node;
  };
  const strike = async () => {
    site.isClosed = true;
    let node = await until('the site is safe', () => isSafeOn(random.pick(world.nodes)), 120_000);
    site.process.freeze();
    dropDurably(site, ledger, ledger.newName('last'), random.bytes(50_000));
    const thawing = setTimeout(() => site.process.thaw(), 3000);
    const saysSafe = async () => {
      const args = ['status', '--producer', site.name, '--fresh', '--url', node.url];
      if ((await runDropmesh(args, { env: world.mesh.env })).code === 0) return true;
      node = await until('the site is safe again', () => isSafeOn(random.pick(world.nodes)), 120_000);
    };
    await until('the command says that it is safe to wipe', saysSafe, 180_000);
    clearTimeout(thawing);
    await site.process.kill();
    empty(site.folder);
    await site.disk.sync();
    // Under its old name it would have to wait for the old report to grow stale.
    site.name = ledger.newName('instrument');
    world.startWatcher(site);
    site.isClosed = false;
    return true;
  };
  return { targets: [site], strike };
}

/** A source may stay only if its file was deleted before the watcher had the receipt. */
export function foldersDrain({ sites }, { deletions }) {
  const deleted = [...deletions.values()].map(({ file }) => nameOf(file));
  const hashOf = (path) => sha256(readFileSync(path));
  return eventually('the folders are drained', async () => {
    for (const { name: producer, folder } of sites) {
      const left = sourcesIn(folder).map((filename) =>
        nameOf({ producer, filename, sha256: hashOf(join(folder, filename)) }),
      );
      const held = heldIn(folder).filter((path) => !deleted.some((name) => name.endsWith(hashOf(path))));
      expect([...left.filter((name) => !deleted.includes(name)), ...held]).toEqual([]);
    }
  });
}
