import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect } from 'vitest';
import { buildRelease, releases } from '../../compatibility/release.ts';
import { callSomething } from '../calls.ts';
import { damage } from '../damage.ts';
import { isFull, moveBlobs, testSeeds } from '../deal.ts';
import { judge } from '../verdict.ts';
import { Follower, putCommand } from './commands.ts';
import { faults, wipeStore } from './faults.ts';
import { changes, destroy } from './members.ts';
import { drop, foldersDrain, rewrite, wipeWhenSafe } from './sites.ts';
import { World } from './world.ts';

const losses = { ...damage, 'wipe a store': wipeStore };
const work = { moves: moveBlobs, 'sites wiped on a yes': wipeWhenSafe };
const all = { ...faults, ...losses, ...work, ...changes };

/** How often each strikes in a full seed. What restarts a server is dear. */
const times = {
  ...{ 'cut a link': 100, 'lose replies': 100, 'add latency': 80, 'thin a link': 80 },
  ...{ 'kill a watcher': 8, 'kill a node': 6, 'kill a mongod': 1, 'kill follow': 2 },
  ...{ 'pause a watcher': 12, 'pause a node': 12, 'pause a mongod': 12, 'pause follow': 4 },
  ...{ 'cut the power of a store': 4, 'cut the power of a blob disk': 7, 'cut the power of a drop disk': 10 },
  ...{ 'fill the disk of a store': 1, 'fill a blob disk': 8, 'fill a drop disk': 8 },
  ...{ 'take a folder away': 12, 'take the buckets away': 2 },
  ...{ 'flip a bit in a record': 20, 'flip a bit in a blob': 20, 'restore an old copy': 2, 'wipe a store': 2 },
  ...{ moves: 3, 'sites wiped on a yes': 1 },
};

/** Each change of the mesh opens a quarter of the faults. No store is harmed in the last, where one is retired. */
function quartersOf(random) {
  const quarters = [[], [], [], []];
  for (const [kind, full] of Object.entries(times))
    for (let count = isFull ? full : Math.ceil(full / 16); count > 0; count--)
      quarters[random.int(0, kind in losses ? 2 : 3)].push(kind);
  return quarters.map((deck, i) => [...Object.keys(changes).slice(i - 1, i), ...random.shuffle(deck)]);
}

beforeAll(() => buildRelease(releases[0]), 300_000);

testSeeds(
  () => new World(),
  { kinds: Object.keys(all), work: Object.keys(work) },
  async (scene) => {
    const { world, ledger, random, fired } = scene;
    world.follower = new Follower(world);

    async function useIt() {
      for (let count = isFull ? 1 : 3; count > 0; count--) {
        if (random.chance(25)) drop(scene.fork());
        if (random.chance(20)) scene.inBackground(callSomething(scene.fork()));
      }
      if (random.chance(1)) scene.inBackground(putCommand(scene.fork()));
      // Most faults should land in mid-transfer.
      await once(world.traffic, 'fragments', { signal: AbortSignal.timeout(100) }).catch(() => undefined);
      await sleep(random.int(0, 40));
      if (random.chance(10)) rewrite(scene.fork());
      world.follower.compare(ledger);
    }

    for (const deck of quartersOf(random)) await scene.deal(all, deck, { atOnce: 8, beforeEach: useIt });
    await scene.settle();
    await destroy(world.leaver);

    await foldersDrain(world, ledger);
    const { files, runs } = await judge(scene);
    await world.follower.judge(ledger, runs, fired['kill follow']);
    const ended = [...world.nodes, ...world.sites, world.follower].filter(({ process }) => !process.alive);
    expect(
      ended.map(({ name }) => name),
      'no process ended by itself',
    ).toEqual([]);
    return files.length;
  },
);
