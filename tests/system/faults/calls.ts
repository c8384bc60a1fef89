import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect } from 'vitest';
import { DropmeshClient, DropmeshError } from '../../../client/index.ts';
import { batchType, encodeBatch } from '../../../shared/protocol/batch.ts';
import { token } from '../../access/support.ts';
import { sha256 } from '../../support/files.ts';
import { Sample } from '../../support/sample.ts';
import { Fatal } from '../../support/wait.ts';
import { nameOf, someBytes } from './ledger.ts';

// What users ask of the nodes. Any call may fail, as it would for them. Each yes is checked when it is given.

const producer = 'direct';
const timeoutMs = 15_000;

/** Resolves with undefined if the node refuses or does not answer. A fault in its own code is no refusal. */
export function ask(node, call, secret = token) {
  return call(new DropmeshClient({ url: node.url, token: secret, timeoutMs })).catch((error) => {
    const isBug = !node.isOld && ['internal', 'bad_checksum'].includes(error.code);
    if (!(error instanceof DropmeshError) || isBug) throw error;
  });
}

/** Up to three times, each on any node. */
async function insist({ world, random }, attempt) {
  for (let tries = 0; tries < 3; tries++) {
    const answer = await attempt(random.pick(world.nodes));
    if (answer) return answer;
  }
}

function hashOn(node, id) {
  return ask(node, async (client) => sha256(await buffer(await client.content(id))));
}

async function put(scene, filename = scene.ledger.newName('file'), bytes = someBytes(scene.random)) {
  const version = scene.ledger.expect(producer, filename, bytes, true);
  const options = { producer, filename, timestamp: Date.now(), copies: 2 };
  const file = await insist(scene, (node) => ask(node, (client) => client.put(bytes, options)));
  if (!file) return undefined;
  version.unpromised = false;
  scene.ledger.count('uploads');
  return file;
}

/** As a watcher sends a large file. */
async function putInPasses(scene) {
  const { ledger, random } = scene;
  const pieces = Array.from({ length: 4 }, () => random.bytes(random.pick([500, 17_000, 17_000])));
  const file = new Sample({ producer, filename: ledger.newName('file'), pieces });
  const version = ledger.expect(producer, file.head.filename, file.bytes, true);
  const send = async (node, part) => {
    const headers = { 'content-type': batchType };
    const init = { method: 'POST', headers, body: Buffer.concat(encodeBatch([part])) };
    return (await node.json('/ingest?copies=2', { ...init, signal: AbortSignal.timeout(timeoutMs) })).files[0].receipt;
  };
  const receipt = await insist(scene, (node) =>
    send(node, file.part(1, 2))
      .then(() => send(node, file.closing(3, 4)))
      .catch((error) => (error instanceof Fatal && !node.isOld ? Promise.reject(error) : undefined)),
  );
  if (!receipt) return;
  version.unpromised = false;
  ledger.count('uploads');
}

/** A node of the first release does not say which files are restored ones. */
async function recentFile({ world, ledger, random }) {
  const page = await ask(random.pick(world.nodes.filter(({ isOld }) => !isOld)), (client) =>
    client.list({ limit: 20 }),
  );
  return random.pick(page?.files.filter(({ id, sha256 }) => sha256 && !ledger.deletions.has(id)) ?? []);
}

async function read(scene) {
  const file = await recentFile(scene);
  const hash = file && (await hashOn(scene.random.pick(scene.world.nodes), file.id));
  if (!hash) return;
  expect(scene.ledger.versions.map(nameOf), 'no wrong byte is served').toContain(nameOf({ ...file, sha256: hash }));
  scene.ledger.count('downloads');
}

async function restore({ world, ledger, random }, { id }) {
  const file = await ask(random.pick(world.nodes), (client) => client.restore(id));
  if (!file) return;
  ledger.restored.push(file.id);
  ledger.count('restores');
}

async function remove(scene, chosen) {
  const { world, ledger, random } = scene;
  const file = chosen ?? (await recentFile(scene));
  // An instrument whose file is deleted too early would never be safe to wipe.
  if (!file || ledger.deletions.has(file.id) || file.producer.startsWith('instrument')) return;
  const deletion = { file, certain: false, purged: false, restoring: false, restoredBesideOldNode: false };
  ledger.deletions.set(file.id, deletion);
  const send = (purge) => ask(random.pick(world.nodes), (client) => client.delete(file.id, { purge }));
  const then = random.pick(['nothing', 'restore', 'restore', 'purge', 'purge the trash']);
  const answer = await send(then === 'purge');
  if (!answer) return;
  deletion.certain = answer.confirmed;
  ledger.count('deletions');
  if (then === 'restore') {
    deletion.restoring = true;
    deletion.restoredBesideOldNode = world.nodes.some(({ isOld }) => isOld);
    await Promise.all([restore(scene, file), restore(scene, file)]);
  } else if (then !== 'nothing') {
    deletion.purged = Boolean((then === 'purge' ? answer : await send(true))?.confirmed);
    if (deletion.purged) ledger.count('purges');
  }
}

async function makeRun(scene) {
  const { ledger, random } = scene;
  const { run, tree } = ledger.newRun(producer, random);
  const files = [];
  for (const [path, bytes] of tree) {
    const file = await put(scene, `${run.name}/${path}`, bytes);
    if (!file) return;
    files.push({ ...file, path, marker: path === 'DONE' });
  }
  const lines = files.map(({ path, timestamp, size, sha256, marker }) => ({ path, timestamp, size, sha256, marker }));
  const request = { producer, name: run.name, files: lines, copies: 2 };
  if (!(await insist(scene, (node) => ask(node, (client) => client.closeRun(request))))) return;
  run.promised = true;
  ledger.count('runs');
  if (random.chance(40)) await remove(scene, random.pick(files));
  await checkRun(scene, run);
}

async function checkRun({ world, ledger, random }, run = random.pick([...ledger.runs.values()])) {
  if (!run || world.nodes.some(({ isOld }) => isOld)) return;
  const node = random.pick(world.nodes);
  const deleted = [...ledger.deletions.values()].filter(
    ({ file, certain }) => certain && file.filename.startsWith(`${run.name}/`),
  );
  const page = await ask(node, (client) => client.runs({ producer: run.producer, name: run.name }));
  const { id, state } = page?.runs[0] ?? {};
  if (state !== 'complete') return;
  // A silent node may be the one that knows of the deletion.
  const gone = page.silent.length > 0 ? [] : deleted.filter(({ restoring }) => !restoring);
  expect(gone, `${run.name} is complete on ${node.name}, so none of its files is deleted`).toEqual([]);
  const hashes = {};
  for (const { path, file } of (await ask(node, (client) => client.runFiles(id)))?.files ?? []) {
    hashes[path] = file && (await hashOn(node, file.id));
    if (!hashes[path]) return;
  }
  if (Object.keys(hashes).length === 0) return;
  expect(hashes, `${run.name} is complete`).toEqual(run.hashes);
  ledger.count('complete runs compared');
}

export function expectRunIn(folder, { name, hashes }, why) {
  const found = Object.keys(hashes).map((path) => [path, sha256(readFileSync(join(folder, name, path)))]);
  expect(Object.fromEntries(found), `${name} ${why}`).toEqual(hashes);
}

async function checkDeliveries({ world: { keeper, delivery }, ledger }) {
  const page = await ask(keeper, (client) => client.runs({ limit: 5 }));
  if (keeper.isWithoutPower) return;
  for (const { producer, name } of page?.runs.filter(({ deliveredTo }) => deliveredTo.length > 0) ?? []) {
    expectRunIn(join(delivery, producer), ledger.runs.get(name), 'is delivered');
    ledger.count('deliveries compared');
  }
}

/** Amid the faults a node may give no answer at all. */
export async function expectRefused(node, secret, { mayFail = false } = {}) {
  const answer = await ask(node, (client) => client.list({ limit: 1 }).catch((error) => error), secret);
  const isOutage = answer.status > 500;
  if (!mayFail || !isOutage) expect(answer.code, `a revoked key stays revoked on ${node.name}`).toBe('unauthorized');
}

async function changeKeys(scene) {
  const { world, ledger, random } = scene;
  const name = ledger.newName('key');
  const key = await ask(random.pick(world.nodes), (client) => client.addKey({ name, can: ['read'] }));
  if (!key) return;
  await ask(random.pick(world.nodes), (client) => client.list({ limit: 1 }), key.secret);
  const members = world.nodes.filter(({ isOld }) => !isOld);
  const answer = await insist(scene, (node) => ask(node, (client) => client.revokeKey(name)));
  const told = members.filter((node) => answer && node !== world.victim && !answer.silent.includes(node.name));
  if (told.length === 0) return;
  ledger.revoked.push(key.secret);
  ledger.count('revocations');
  for (const node of told) await expectRefused(node, key.secret, { mayFail: true });
}

const shares = [
  [put, 3],
  [putInPasses, 4],
  [read, 2],
  [remove, 4],
  [makeRun, 2],
  [checkRun, 1],
  [checkDeliveries, 1],
  [changeKeys, 1],
];

export function callSomething(scene) {
  return scene.random.pick(shares.flatMap(([call, share]) => Array(share).fill(call)))(scene);
}
