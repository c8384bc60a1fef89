import { mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { limits } from '../../../shared/base/limits.ts';
import { encodeJsonFragment } from '../../../shared/protocol/json-fragment.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { until } from '../../support/wait.ts';

// A fault names its target, does its harm, lasts a while, and undoes what an operator would undo. `strike` says
// whether it really fired. The sleeps are the faults' lengths: nothing is checked until all of them have ended.

const whileFor = (random, maxMs) => sleep(random.int(50, maxMs));

function processFaults(what, candidates) {
  const aim = (strike) => (scene) => {
    const target = scene.random.pick(candidates(scene.world));
    return { target, strike: () => strike(target, scene.random) };
  };
  return {
    [`kill ${what}`]: aim(async (target, random) => {
      const fired = (await target.kill()) === 'SIGKILL';
      await whileFor(random, 600);
      await target.start().ready?.();
      return fired;
    }),
    // Often for longer than a lease lasts.
    [`pause ${what}`]: aim(async (target, random) => {
      target.freeze();
      await whileFor(random, 2500);
      target.thaw();
      return target.alive;
    }),
  };
}

/** Lasts until it has hit something, so that a quiet link does not count. */
function linkFault(misbehave) {
  return ({ world, random }) => {
    const link = random.pick(world.links);
    const strike = async () => {
      let hits = 0;
      link.fault = (request, forward) => misbehave(request, forward, () => hits++);
      await until('the link is used', () => hits > 0, 3000).catch(() => undefined);
      await whileFor(random, 1500);
      link.fault = undefined;
      return hits > 0;
    };
    return { target: link, strike };
  };
}

const isWhole = (node, id) =>
  node.withStore((db) => db.collection('files').findOne({ _id: id, state: 'complete' })).catch(() => null);

// One store, the victim, may be wiped at any time: a receipt always names another. So a bit is flipped only while a
// store that is not the victim holds the file whole and unharmed.
function bitFault(filter) {
  return ({ world, random, victim, flipped }) => {
    const node = random.pick(world.nodes);
    const third = world.nodes.find((other) => other !== node && other !== victim);
    const flip = async (db) => {
      const records = await db
        .collection('fragments')
        .find({ length: { $gt: 0 }, ...filter })
        .toArray();
      const { _id, blob, length } = random.pick(records);
      const [id, index] = _id.split(':');
      if (!(await isWhole(node, id)) || !(await isWhole(third, id)) || flipped.has(id)) return false;
      if (node !== victim) flipped.add(id);
      const { storeId } = await db.collection('meta').findOne({ _id: 'store' });
      if (blob) await node.place.flipBit(`${storeId}/${blob.key}`, blob.offset + random.int(0, length - 1));
      else await flipStoredBit(db, id, Number(index));
      return true;
    };
    return { target: node.mongod, strike: () => node.withStore(flip).catch(() => false) };
  };
}

/** A store that was wiped a moment ago may have made its folder meanwhile, even for the second time. That is kept, too. */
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

export const faults = {
  ...processFaults('watcher', (world) => world.watchers.map((watcher) => watcher.process)),
  ...processFaults('node', (world) => world.nodes.map((node) => node.process)),
  ...processFaults('mongod', (world) => world.mongods),

  'cut link': linkFault((_request, _forward, hit) => void hit()),

  'lose reply': linkFault(async ({ path }, forward, hit) => {
    const reply = await forward();
    return path === '/health' ? reply : void hit();
  }),

  'flip stored bit': bitFault({}),

  'flip bit in a blob': bitFault({ length: { $gt: limits.inlineBytes } }),

  'take blobs away': ({ world, random }) => {
    const { place, mongod } = random.pick(world.nodes.filter((node) => node.place));
    const { server, target } = place;
    const strike = async () => {
      await (server ? server.stop() : renameSync(target, `${target}.away`));
      await whileFor(random, 1500);
      await (server ? server.start() : bringBack(target));
      return true;
    };
    return { target: server ?? mongod, strike };
  },

  'wipe store': ({ random, victim }) => {
    const { mongod, place } = victim;
    const underItsFeet = () => victim.withStore((db) => db.dropDatabase());
    const newDisk = async () => {
      await mongod.kill();
      for (const name of readdirSync(mongod.folder)) rmSync(join(mongod.folder, name), { recursive: true });
      await until('the blobs are wiped', async () => (await place?.wipe()) ?? true);
      await mongod.start().ready();
      return true;
    };
    return { target: mongod, strike: random.chance(50) ? underItsFeet : newDisk };
  },

  // The only copy of a file, acknowledged a moment before its mongod dies.
  'kill mongod on an acknowledgement': ({ world, random, victim, workload }) => {
    const node = random.pick(world.nodes.filter((other) => other !== victim));
    const bytes = random.bytes(random.pick([600, 20_000]));
    const head = { producer: 'direct', filename: random.bytes(6).toString('hex'), timestamp: Date.now(), total: 1 };
    const strike = async () => {
      const version = workload.expect(head.producer, head.filename, bytes);
      const response = await node.post('/ingest', encodeJsonFragment(head, 1, bytes)).catch(() => undefined);
      version.overwritten = !response?.ok;
      if (!response?.ok) return false;
      await node.mongod.kill();
      await node.mongod.start().ready();
      return true;
    };
    return { target: node.mongod, strike };
  },
};
