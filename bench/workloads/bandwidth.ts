import { setTimeout as sleep } from 'node:timers/promises';
import { KiB, MiB } from '../../shared/base/limits.ts';
import { linkInto, makeCorpus, random } from '../corpus.ts';
import { timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import type { Workload } from './workload.ts';

const size = 100 * MiB;
/** Long enough for the large file to fill the link. */
const headStartMs = 5000;

/** Random bytes do not shrink, so the file's rate is the wire's, but for a header of 0.02%. */
export const bandwidth: Workload = (folder) => {
  const corpus = makeCorpus(folder, 1, size, random);
  return {
    async dropmesh(lab) {
      const mesh = await Dropmesh.start(lab, ['--bandwidth=5MiB']);
      const large = linkInto(lab.folder('large'), corpus);
      const small = makeCorpus(lab.folder('small'), 1, 4 * KiB, random, 'small');
      const [largeSeconds, smallSeconds] = await Promise.all([
        timed(() => mesh.copy(large)),
        sleep(headStartMs).then(() => timed(() => mesh.copy(small))),
      ]);
      for (const each of [large, small]) await mesh.verify(each);
      return [
        { row: '100 MiB with --bandwidth 5MiB, MiB/s', value: size / MiB / largeSeconds },
        { row: 'A file of 4 KiB dropped meanwhile, ms', value: 1000 * smallSeconds },
      ];
    },
  };
};
