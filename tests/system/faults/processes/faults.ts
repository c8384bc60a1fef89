import { EventEmitter, once } from 'node:events';
import { mkdirSync, readdirSync, renameSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { encodeJsonFragment } from '../../../../shared/protocol/json-fragment.ts';
import { until } from '../../../support/wait.ts';
import { whileFor } from '../damage.ts';
import { largeFragments } from '../stores.ts';

// What strikes processes, links and disks.

/** `aim` picks a target, and gives its process. */
function processFaults(what, aim) {
  const fault = (strike) => (scene) => {
    const [target, process] = aim(scene);
    return { targets: [target], strike: () => strike(process(), scene.random) };
  };
  return {
    [`kill ${what}`]: fault(async (process, random) => {
      expect(await process.kill(), `${what} has not ended by itself:\n${process.output.slice(-2000)}`).toBe('SIGKILL');
      await whileFor(random, 600);
      await process.start().ready?.();
      return true;
    }),
    // Often for longer than a lease lasts.
    [`pause ${what}`]: fault(async (process, random) => {
      process.freeze();
      await whileFor(random, 2500);
      process.thaw();
      return true;
    }),
  };
}

const itself = (process) => [process, () => process];
const owner = (one) => [one, () => one.process];

/** Most hit one request, and the others last a while. A quiet link does not count. */
function linkFault(misbehave) {
  return ({ world, random }) => {
    const isUsed = (name) => !name || [...world.nodes, world.scanner].some((one) => one.name === name);
    const link = random.pick(
      world.links.filter(({ from, to }) => isUsed(to) && (isUsed(from) || from === 'instrument')),
    );
    const strike = async () => {
      const [isBrief, hits] = [random.chance(80), new EventEmitter()];
      const hit = () => void hits.emit('hit');
      link.fault = (request, forward) => misbehave({ ...request, forward, random, hit });
      const isHit = await once(hits, 'hit', { signal: AbortSignal.timeout(2500) }).catch(() => false);
      if (isHit && !isBrief) await whileFor(random, 2000);
      link.fault = undefined;
      return isHit;
    };
    return { targets: [link], strike };
  };
}

/** A store that has not used its folder yet may have made it meanwhile. That is kept, too. */
function bringBack(folder, away = `${folder}.away`) {
  mkdirSync(folder, { recursive: true });
  for (const name of readdirSync(away)) {
    try {
      renameSync(join(away, name), join(folder, name));
    } catch (error) {
      if (error.code !== 'ENOTEMPTY') throw error;
      bringBack(join(folder, name), join(away, name));
    }
  }
  rmSync(away, { recursive: true });
}

export function empty(folder) {
  for (const name of readdirSync(folder)) rmSync(join(folder, name), { recursive: true });
}

const usesFolder = ({ hot, places }) => hot === 'folder' || places.cold?.target.startsWith('/');

function withFolder({ nodes }, random) {
  const current = nodes.filter(({ isOld }) => !isOld);
  return random.pick(current.filter(usesFolder)) ?? random.pick(current);
}

/** Users keep away from a drop disk that is not there, or full. */
async function whileClosed(site, work) {
  site.isClosed = true;
  await work();
  site.isClosed = false;
  return true;
}

async function whileFull(disk, random) {
  await disk.fill();
  await whileFor(random, 2500);
  await disk.free();
}

export const faults = {
  ...processFaults('a watcher', ({ world, random }) => owner(random.pick(world.sites))),
  ...processFaults('a node', ({ world, random }) => itself(random.pick(world.nodes).process)),
  ...processFaults('a mongod', ({ world, random }) => itself(random.pick(world.nodes).mongod)),
  ...processFaults('follow', ({ world }) => owner(world.follower)),

  // The only copy of a file, acknowledged a moment before its mongod loses power.
  'cut the power of a store': ({ world, ledger, random }) => {
    const node = random.pick(world.nodes);
    const bytes = random.bytes(random.pick([600, 20_000]));
    const strike = async () => {
      const head = { producer: 'direct', filename: ledger.newName('alone'), timestamp: Date.now(), total: 1 };
      const version = ledger.expect(head.producer, head.filename, bytes, true);
      const init = { method: 'POST', body: encodeJsonFragment(head, 1, bytes), signal: AbortSignal.timeout(5000) };
      const response = await node.request('/ingest', init).catch(() => undefined);
      if (response?.ok && node !== world.victim) version.unpromised = false;
      await node.storeDisk.cutPower(() => node.mongod.kill());
      await node.mongod.start().ready();
      return true;
    };
    return { targets: [node.mongod], strike };
  },

  'cut the power of a blob disk': ({ world, random }) => {
    const node = withFolder(world, random);
    const isThere = ({ place, key, offset, length }) =>
      statSync(join(place.target, key), { throwIfNoEntry: false })?.size >= offset + length;
    const strike = async () => {
      node.process.freeze();
      const named = (await largeFragments(node)).filter((one) => one.place?.target.startsWith('/') && isThere(one));
      node.isWithoutPower = true;
      await node.blobDisk.cutPower(() => node.process.kill());
      node.isWithoutPower = false;
      const lost = named.filter((one) => !isThere(one)).map(({ key }) => key);
      expect(lost, `every blob that a record of ${node.name} names is on its disk`).toEqual([]);
      await world.startNode(node);
      return true;
    };
    return { targets: node.parts, strike };
  },

  'cut the power of a drop disk': ({ world, random }) => {
    const site = random.pick(world.sites);
    const cut = () => site.disk.cutPower(() => site.process.kill()).then(() => site.process.start());
    return { targets: [site], strike: () => whileClosed(site, cut) };
  },

  // MongoDB stops itself when its journal cannot grow.
  'fill the disk of a store': ({ world, random }) => {
    const { storeDisk, mongod } = random.pick(world.nodes);
    const strike = async () => {
      await whileFull(storeDisk, random);
      await mongod.kill();
      return Boolean(await mongod.start().ready());
    };
    return { targets: [mongod], strike };
  },

  'fill a blob disk': ({ world, random }) => {
    const { blobDisk } = withFolder(world, random);
    return { targets: [blobDisk], strike: () => whileFull(blobDisk, random).then(() => true) };
  },

  'fill a drop disk': ({ world, random }) => {
    const site = random.pick(world.sites);
    return { targets: [site], strike: () => whileClosed(site, () => whileFull(site.disk, random)) };
  },

  'cut a link': linkFault(({ hit }) => hit()),

  'lose replies': linkFault(async ({ path, forward, hit }) => {
    const reply = await forward();
    return path === '/health' ? reply : hit();
  }),

  'add latency': linkFault(async ({ forward, hit, random }) => {
    hit();
    const reply = await whileFor(random, 1000).then(forward);
    return whileFor(random, 1000).then(() => reply);
  }),

  // 32 bytes a millisecond.
  'thin a link': linkFault(async ({ body, forward, hit }) => {
    hit();
    const reply = await sleep(body.length >> 5).then(forward);
    return sleep(reply.body.length >> 5, reply);
  }),

  'take a folder away': ({ world, random }) => {
    const { places, blobDisk } = withFolder(world, random);
    const { target } = random.pick(Object.values(places).filter(({ server }) => !server));
    const strike = async () => {
      renameSync(target, `${target}.away`);
      await whileFor(random, 1500);
      bringBack(target);
      return blobDisk.sync().then(() => true);
    };
    return { targets: [blobDisk], strike };
  },

  'take the buckets away': ({ world: { s3 }, random }) => {
    const strike = async () => {
      await s3.stop();
      await whileFor(random, 1500);
      return s3.start().then(() => true);
    };
    return { targets: [s3], strike };
  },
};

export function wipeStore({ world: { victim, s3 }, random }) {
  const { mongod, places, storeDisk, blobDisk } = victim;
  const underItsFeet = () => victim.withStore((db) => db.dropDatabase());
  const newDisks = async () => {
    await mongod.kill();
    empty(mongod.folder);
    for (const place of Object.values(places))
      await until('the blobs are wiped', async () => (await place.wipe()) ?? true);
    await Promise.all([storeDisk.sync(), blobDisk.sync()]);
    return mongod.start().ready();
  };
  return { targets: [...victim.disks, s3], strike: random.chance(50) ? underItsFeet : newDisks };
}
