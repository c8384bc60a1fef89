import { setTimeout as sleep } from 'node:timers/promises';
import { KiB } from '../../shared/base/limits.ts';
import { makeCorpus, random } from '../corpus.ts';
import { type Figure, median } from '../figures.ts';
import { type Lab, timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import type { Rig } from '../peers/rig.ts';
import { startSyncthing } from '../peers/syncthing.ts';
import type { Workload } from './workload.ts';

/** Each file should meet an idle system. */
const gapMs = 250;

async function oneByOne(lab: Lab, rig: Rig, count: number): Promise<Figure[]> {
  const seconds: number[] = [];
  for (let i = 0; i < count; i++) {
    const corpus = makeCorpus(lab.folder(`single-${i}`), 1, 4 * KiB, random, `single-${i}`);
    await sleep(gapMs);
    seconds.push(await timed(() => rig.copy(corpus)));
    await rig.verify(corpus);
  }
  return [{ row: 'One file of 4 KiB, ms', value: 1000 * median(seconds) }];
}

export const latency: Workload = (_folder, { count }) => ({
  dropmesh: async (lab) => oneByOne(lab, await Dropmesh.start(lab), count ?? 21),
  syncthing: async (lab) => oneByOne(lab, await startSyncthing(lab, true), count ?? 1),
});
