import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, expect, test } from 'vitest';
import { faults } from './faults.ts';
import { Random } from './random.ts';
import { judge } from './verdict.ts';
import { Workload } from './workload.ts';
import { World } from './world.ts';

const firstSeed = Number(process.env.FAULT_SEED || randomInt(1_000_000));
const seeds = Array.from({ length: Number(process.env.FAULT_SEEDS || 2) }, (_, i) => firstSeed + i);
const blobs = ['mongo', 'folder', 's3'].map((kind) => process.env.FAULT_BLOBS || kind);
const kinds = Object.keys(faults).filter((kind) => kind !== 'take blobs away' || blobs.some((one) => one !== 'mongo'));
const timesEach = 2;
const atOnce = 3;

const totals = { seeds: 0, faults: 0 };
const add = (tally, name, count = 1) => Object.assign(tally, { [name]: (tally[name] ?? 0) + count });

/** Deals every kind of fault, amid the users' work. One that finds its target taken, or misses, is dealt again. */
async function wreakHavoc(world, workload, random) {
  const scene = { world, workload, victim: random.pick(world.nodes), flipped: new Set() };
  const deck = random.shuffle(kinds.flatMap((kind) => Array(timesEach).fill(kind)));
  const fired = {};
  const striking = new Map();
  const tasks = [];
  for (let deals = 0; deck.length + striking.size > 0 && deals < 20 * kinds.length; deals++) {
    if (striking.size >= atOnce || deck.length === 0) await Promise.race(striking.values());
    const step = random.fork();
    for (let count = step.int(1, 3); count > 0; count--) workload.drop(step.fork());
    // Most faults should land in mid-transfer.
    await once(world.traffic, 'fragments', { signal: AbortSignal.timeout(500) }).catch(() => undefined);
    await sleep(step.int(0, 60));
    if (step.chance(60)) workload.rewrite(step.fork());
    if (step.chance(25)) tasks.push(workload.delete(step.fork()));

    const kind = deck.shift();
    if (!kind) continue;
    const { target, strike } = faults[kind]({ ...scene, random: step });
    if (striking.has(target)) {
      deck.push(kind);
      continue;
    }
    const task = strike()
      .then((hit) => (hit ? add(fired, kind) : deck.push(kind)))
      .finally(() => striking.delete(target));
    striking.set(target, task);
    tasks.push(task);
  }
  await Promise.all(tasks);
  return fired;
}

test.concurrent.for(seeds)('seed %i: every invariant holds through the faults', async (seed) => {
  const world = new World();
  try {
    await world.start(blobs, seed);
    const workload = new Workload(world);
    const fired = await wreakHavoc(world, workload, new Random(seed));
    const { files, inBlobs } = await judge(world, workload);
    expect(
      kinds.filter((kind) => !fired[kind]),
      'every kind of fault fired',
    ).toEqual([]);

    const unfinished = (await world.nodes[0].files({ state: 'receiving' })).length;
    const faults = Object.values(fired).reduce((a, b) => a + b);
    console.log(
      `seed ${seed}: ${faults} faults, ${files} files, ${inBlobs} fragments in blobs, ${unfinished} unfinished, ${JSON.stringify(workload.counts)}`,
    );
    for (const entry of Object.entries({ seeds: 1, faults, ...fired, ...workload.counts, files, inBlobs, unfinished }))
      add(totals, ...entry);
  } catch (error) {
    console.error(
      `FAULT_SEED=${seed} FAULT_SEEDS=1 repeats these choices.\n${error.message}\n${error.cause ?? ''}\n${world.lastWords}`,
    );
    throw error;
  } finally {
    await world.close();
  }
});

afterAll(() => console.log('In the seeds that passed:', totals));
