import { MiB } from '../../shared/base/limits.ts';
import { formatSize } from '../../shared/base/values.ts';
import { makeCorpus, random } from '../corpus.ts';
import type { Figure } from '../figures.ts';
import { type Lab, run, timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { startGridFs } from '../peers/gridfs.ts';
import type { ServingRig } from '../peers/rig.ts';
import { accounted } from '../usage.ts';
import { transfer } from './transfer.ts';
import type { Workload } from './workload.ts';

export const read: Workload = (folder, { size }) => {
  const corpus = makeCorpus(folder, 1, size, random);
  async function readBack(lab: Lab, rig: ServingRig): Promise<Figure[]> {
    await transfer(lab, rig, corpus);
    await run('sync');
    let bytes = 0;
    const drain = (): Promise<number> =>
      timed(async () => {
        for (const name of corpus.hashes.keys()) bytes += await rig.read(name);
      });
    const seconds = await (rig instanceof Dropmesh ? accounted(rig.up, drain) : drain());
    if (bytes !== size) throw new Error(`the read gave ${bytes} of ${size} bytes`);
    return [{ row: `Reading ${formatSize(size)} of random bytes, MiB/s`, value: size / MiB / seconds }];
  }
  return {
    dropmesh: async (lab) => readBack(lab, await Dropmesh.start(lab)),
    gridfs: async (lab) => readBack(lab, await startGridFs(lab)),
  };
};
