import { randomBytes } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect } from 'vitest';
import { clientOf } from '../../../access/support.ts';
import { tempFolder } from '../../../support/files.ts';
import { startGarage } from '../../../support/s3-servers.ts';
import { Fatal } from '../../../support/wait.ts';
import { callSomething } from '../calls.ts';
import { damage, whileFor } from '../damage.ts';
import { isFull, moveBlobs, testSeeds } from '../deal.ts';
import { blobKinds, makePlaces } from '../stores.ts';
import { judge } from '../verdict.ts';
import { FaultyNode, outage } from './node.ts';

// Three nodes in this process, on a real MongoDB and a real S3 server. Faults here are cheap, and hit single writes.

const servers = {};
beforeAll(async () => {
  servers.s3 = await startGarage();
  Object.assign(process.env, servers.s3.env);
});
afterAll(() => servers.s3?.remove());

class World {
  root = tempFolder();
  delivery = join(this.root, 'delivery');
  nodes = ['a', 'b', 'c'].map((name) => new FaultyNode(name));
  flipped = new Set();

  async start(seed, random) {
    const { nodes } = this;
    [this.victim, this.keeper] = random.shuffle(nodes);
    mkdirSync(this.delivery);
    await Promise.all(nodes.map((node) => node.listen()));
    for (const [i, node] of nodes.entries()) {
      const cold = i === seed % 3 && blobKinds[1 + (seed % 2)];
      Object.assign(node, {
        peers: nodes.filter((other) => other !== node),
        hot: blobKinds[i],
        places: await makePlaces(join(this.root, node.name), servers.s3, cold),
        settings: {
          ...{ key: seed % 4 < 2 ? randomBytes(32) : undefined, coldAfterMs: 3000, tickMs: 200, leaseMs: 2000 },
          tasks: { folders: { delivery: this.delivery } },
        },
      });
      await node.configure();
    }
    const params = { folder: 'delivery', runs: true, follow: true };
    await clientOf(this.keeper).startTask({ type: 'export', params });
  }

  async whileStopped(node, work) {
    node.crash();
    await node.dead();
    await work();
    await node.recover();
  }

  async eachAlone(check) {
    for (const node of this.nodes) {
      for (const other of this.nodes) other.down = other !== node;
      await check(node);
    }
  }

  async close() {
    await Promise.all(this.nodes.map((node) => node.close()));
    rmSync(this.root, { recursive: true, force: true });
  }
}

/** It hits one of the next few writes that hold or name a file's bytes, or now and then one of any kind. */
function writeFault(misbehave) {
  return ({ world, random }) => {
    const node = random.pick(world.nodes);
    const aim = random.chance(80) ? /^(files|fragments|blobs|place|meta|runs|accessKeys)$/ : /./;
    let toSkip = random.int(0, 8);
    const strike = async () => {
      const hit = await new Promise((resolve) => {
        const timer = setTimeout(resolve, 3000);
        node.onWrite = (what, write) => {
          if (!aim.test(what) || toSkip-- > 0) return write();
          node.onWrite = undefined;
          clearTimeout(timer);
          return misbehave(write, node, random).finally(() => resolve(true));
        };
      });
      node.onWrite = undefined;
      if (node.down) await node.recover();
      return hit;
    };
    return { targets: [node], strike };
  };
}

const faults = {
  'crash before a write': writeFault(async (_, node) => node.crash()),
  'crash after a write': writeFault((write, node) => write().finally(() => node.crash())),
  'fail a write': writeFault(() => Promise.reject(outage())),
  'lose the answer to a write': writeFault((write) => write().then(() => Promise.reject(outage()))),
  'delay a write': writeFault((write, _, random) => whileFor(random, 150).then(write)),
  // As when the caller's time limit ends first.
  'fail a write that lands later': writeFault((write, _, random) => {
    whileFor(random, 150)
      .then(write)
      .catch(() => undefined);
    return Promise.reject(outage());
  }),

  ...damage,

  'wipe a store': ({ world }) => {
    const { victim } = world;
    const wipe = () => Promise.all([victim.empty(), ...Object.values(victim.places).map((place) => place.wipe())]);
    return { targets: victim.parts, strike: () => world.whileStopped(victim, wipe).then(() => true) };
  },

  moves: moveBlobs,
};

/** How often each strikes in a full seed, where that is not 150 times. */
const rare = {
  ...{ 'crash before a write': 60, 'crash after a write': 60 },
  ...{
    'flip a bit in a record': 15,
    'flip a bit in a blob': 15,
    'restore an old copy': 2,
    'wipe a store': 2,
    moves: 3,
  },
};
const kinds = Object.keys(faults);

testSeeds(
  () => new World(),
  { kinds, work: ['moves'] },
  async (scene) => {
    const { world, random } = scene;
    const timesOf = (kind) => Math.ceil((rare[kind] ?? 150) / (isFull ? 1 : 3));
    const deck = random.shuffle(kinds.flatMap((kind) => Array(timesOf(kind)).fill(kind)));
    // Few uploads get through the faults, and the verdict needs blobs to look at.
    for (let calls = 0; calls < 40; calls++) await callSomething(scene.fork());
    let dealing = true;
    const keepDoing = async (step) => {
      while (dealing && !scene.hasFailed) await step();
    };
    const unlessBug = (error) => (error instanceof Fatal ? Promise.reject(error) : undefined);
    for (let users = 0; users < 4; users++) scene.inBackground(keepDoing(() => callSomething(scene.fork())));
    for (const node of world.nodes)
      for (const tick of [() => node.tick(), () => node.taskTick()])
        scene.inBackground(keepDoing(() => Promise.all([tick().catch(unlessBug), sleep(1000)])));
    await scene.deal(faults, deck, { atOnce: 3 });
    dealing = false;
    await scene.settle();
    const { files } = await judge(scene);
    expect(world.nodes.flatMap(({ bugs }) => bugs)).toEqual([]);
    return files.length;
  },
);
