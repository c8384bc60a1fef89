import { randomInt } from 'node:crypto';
import { afterAll, expect, test } from 'vitest';
import { ask } from './calls.ts';
import { Ledger } from './ledger.ts';
import { Random } from './random.ts';
import { blobKinds } from './stores.ts';

// A fault names its `targets`, and its `strike` does the harm, lasts a while, and undoes what an operator would undo.
// It resolves with whether it really fired.

export const isFull = process.env.FAULT_SIZE === 'full';

/** No fault, but it is dealt like one, since it needs the node to itself. */
export function moveBlobs({ world, random }) {
  const node = random.pick(world.nodes.filter(({ isOld }) => !isOld));
  const strike = async () => {
    await world.whileStopped(node, () => {
      node.hot = random.pick(blobKinds.filter((kind) => kind !== node.hot));
    });
    return Boolean(await ask(node, (client) => client.startTask({ type: 'move-blobs' })));
  };
  return { targets: node.parts, strike };
}

/** One seed: a world, what its users were told, and what has been done to it. */
export class Scene {
  ledger = new Ledger();
  fired = {};
  #tasks = new Set();
  #failures = [];

  constructor(world, seed) {
    Object.assign(this, { world, seed, random: new Random(seed) });
  }

  /** For one task, with choices of its own. */
  fork() {
    return { world: this.world, ledger: this.ledger, random: this.random.fork() };
  }

  get hasFailed() {
    return this.#failures.length > 0;
  }

  inBackground(work) {
    const task = work.catch((error) => this.#failures.push(error)).finally(() => this.#tasks.delete(task));
    this.#tasks.add(task);
    return task;
  }

  async settle() {
    await Promise.all(this.#tasks);
    for (const later of this.#failures.slice(1)) console.error(later);
    if (this.hasFailed) throw this.#failures[0];
  }

  /** Strikes with each kind of the deck. One that misses, or finds a target taken, is dealt again. */
  async deal(faults, deck, { atOnce, beforeEach }) {
    const striking = new Map();
    let missesLeft = 100 + 2 * deck.length;
    while (deck.length + striking.size > 0 && !this.hasFailed) {
      const taken = [...striking.values()].flat();
      const free = (striking.size < atOnce ? deck.slice(0, 40) : [])
        .map((kind) => ({ kind, ...faults[kind](this.fork()) }))
        .find(({ targets }) => !targets.some((target) => taken.includes(target)));
      if (!free) {
        await Promise.race(striking.keys());
        continue;
      }
      const { kind, targets, strike } = free;
      deck.splice(deck.indexOf(kind), 1);
      await beforeEach?.();
      const task = this.inBackground(
        strike().then((hit) => {
          if (hit) this.fired[kind] = (this.fired[kind] ?? 0) + 1;
          else if (missesLeft-- > 0) deck.push(kind);
        }),
      ).finally(() => striking.delete(task));
      striking.set(task, targets);
    }
    await Promise.all(striking.keys());
  }
}

async function findingsOf(node) {
  const { findings } = await node.json('/status?scope=node', { signal: AbortSignal.timeout(5000) });
  return findings.flatMap(({ message, details }) => [message, ...details]);
}

/** A test for each seed. `play` deals the faults and judges what is left; `work` are the kinds that are no faults. */
export function testSeeds(makeWorld, { kinds, work }, play) {
  const first = Number(process.env.FAULT_SEED || randomInt(1_000_000));
  const seeds = Array.from({ length: Number(process.env.FAULT_SEEDS || 1) }, (_, i) => first + i);
  const totals = {};

  test.for(seeds)('seed %i: every yes is true, and every invariant holds', async (seed) => {
    const scene = new Scene(makeWorld(), seed);
    const { world, ledger, fired } = scene;
    try {
      await world.start(seed, scene.random);
      const files = await play(scene);
      const unfired = kinds.filter((kind) => !fired[kind]);
      expect(unfired, 'every kind of fault fired').toEqual([]);
      const faults = kinds.reduce((sum, kind) => sum + (work.includes(kind) ? 0 : fired[kind]), 0);
      const figures = { seeds: 1, faults, files, ...ledger.counts, ...fired };
      console.log(`seed ${seed}: ${JSON.stringify(figures)}`);
      for (const [name, count] of Object.entries(figures)) totals[name] = (totals[name] ?? 0) + count;
    } catch (error) {
      console.error(`FAULT_SEED=${seed} repeats these choices.\n${error.message}\n${error.cause ?? ''}`);
      console.error(`victim ${world.victim?.name}, keeper ${world.keeper?.name}\n${world.lastWords ?? ''}`);
      for (const node of world.nodes) console.error(`--- ${node.name} finds`, await findingsOf(node).catch(String));
      throw error;
    } finally {
      await world.close();
    }
  });

  afterAll(() => console.log('In the seeds that passed:', totals));
}
