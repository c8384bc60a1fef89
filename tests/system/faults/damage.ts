import { setTimeout as sleep } from 'node:timers/promises';
import { limits } from '../../../shared/base/limits.ts';
import { flipStoredBit } from '../../support/mongod.ts';
import { largeFragments } from './stores.ts';

// Two copies outlive the loss of one. So only one store, the victim, is ever wiped or set back, and a bit of another is
// flipped only while a third holds that file whole and unharmed.

/** The fault's length. Nothing is checked by the clock. */
export const whileFor = (random, maxMs) => sleep(random.int(maxMs >> 4, maxMs));

const isWhole = (node, id) =>
  node.withStore((db) => db.collection('files').findOne({ _id: id, state: 'complete' })).catch(() => null);

function bitFault(length) {
  return ({ world, random }) => {
    const node = random.pick(world.nodes);
    const third = world.nodes.find((other) => other !== node && other !== world.victim);
    const strike = async () => {
      const _id = random.pick(await node.withStore((db) => db.collection('fragments').distinct('_id', { length })));
      const [id, index] = _id.split(':');
      if (!(await isWhole(node, id)) || !(await isWhole(third, id)) || world.flipped.has(id)) return false;
      if (node !== world.victim) world.flipped.add(id);
      const [{ place, key, offset } = {}] = await largeFragments(node, { _id });
      if (place) await place.flipBit(key, offset + random.int(0, limits.inlineBytes));
      else await node.withStore((db) => flipStoredBit(db, id, Number(index)));
      return true;
    };
    return { targets: node.disks, strike: () => strike().catch(() => false) };
  };
}

async function copyDatabase(from, to) {
  const namesIn = async (db) => (await db.listCollections({}, { nameOnly: true }).toArray()).map(({ name }) => name);
  const names = await namesIn(from);
  for (const name of await namesIn(to)) if (!names.includes(name)) await to.dropCollection(name);
  for (const coll of names)
    await from
      .collection(coll)
      .aggregate([{ $out: { db: to.databaseName, coll } }])
      .toArray();
}

export const damage = {
  'flip a bit in a record': bitFault({ $gt: 0, $lte: limits.inlineBytes }),

  'flip a bit in a blob': bitFault({ $gt: limits.inlineBytes }),

  // The blobs stay as they are, so the old records may name some that have moved or gone.
  'restore an old copy': ({ world, random }) => {
    const { victim } = world;
    const withBackup = (work) =>
      world.whileStopped(victim, () => victim.withStore((db) => work(db, db.client.db(`${db.databaseName}_old`))));
    const strike = async () => {
      await withBackup((db, backup) => copyDatabase(db, backup));
      await whileFor(random, 2000);
      await withBackup((db, backup) => copyDatabase(backup, db));
      return true;
    };
    return { targets: victim.parts, strike };
  },
};
