import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { KiB, MiB } from '../../shared/base/limits.ts';
import { formatSize } from '../../shared/base/values.ts';
import { type Corpus, makeCorpus, random } from '../corpus.ts';
import { shown } from '../figures.ts';
import type { Lab } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { startRelay } from '../peers/relay.ts';
import { three } from '../peers/rig.ts';
import { transfer } from './transfer.ts';
import type { Workload } from './workload.ts';

const shape = { roundTripMs: 100, bytesPerSecond: 20 * MiB };

/** The watcher has a link to each node, and each node has one on which its peers reach it. */
async function secondsFor(lab: Lab, corpus: Corpus): Promise<number> {
  let mesh: Dropmesh | undefined;
  const relays = (): Promise<string[]> =>
    Promise.all(three.map((_, i) => startRelay(lab, shape, () => mesh?.nodes[i]?.url)));
  mesh = await Dropmesh.withPeersAt(lab, await relays());
  await mesh.watchThrough(await relays());
  await mesh.connected();
  return transfer(lab, mesh, corpus);
}

export const distance: Workload = (folder, { size, count = 5000 }) => {
  const large = makeCorpus(mkdtempSync(join(folder, 'large')), 1, size, random);
  const small = makeCorpus(mkdtempSync(join(folder, 'small')), count, 4 * KiB, random);
  const link = 'over links of 20 MiB/s and 100 ms';
  return {
    dropmesh: async (lab) => [
      {
        row: `${formatSize(size)} ${link}, MiB/s`,
        value: size / MiB / (await lab.nested((lab) => secondsFor(lab, large))),
      },
      {
        row: `${shown(count)} files of 4 KiB ${link}, files/s`,
        value: count / (await lab.nested((lab) => secondsFor(lab, small))),
      },
    ],
  };
};
