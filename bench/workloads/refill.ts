import { KiB, MiB } from '../../shared/base/limits.ts';
import { formatSize } from '../../shared/base/values.ts';
import { core } from '../../shared/store/collections.ts';
import { until } from '../../tests/support/wait.ts';
import { type Corpus, makeCorpus, random } from '../corpus.ts';
import { shown } from '../figures.ts';
import { timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { accounted } from '../usage.ts';
import { transfer } from './transfer.ts';
import type { Workload } from './workload.ts';

/** From the loss of one node's database until it holds everything again, the wait for a tick included. */
function refillOf(corpus: Corpus, row: string, amount: number): ReturnType<Workload> {
  return {
    async dropmesh(lab) {
      const mesh = await Dropmesh.start(lab);
      await transfer(lab, mesh, corpus);
      await mesh.settled();
      const [, , node] = mesh.nodes;
      const { db, files } = (await mesh.store(node))[core];
      await db.dropDatabase();
      const isFull = async (): Promise<boolean> =>
        (await files.countDocuments({ state: 'complete' })) === corpus.hashes.size;
      const seconds = await accounted(mesh.up, () => timed(() => until('the node is full again', isFull, 3_600_000)));
      await mesh.verify(corpus, [node]);
      return [{ row, value: amount / seconds }];
    },
  };
}

export const refill: Workload = (folder, { size }) =>
  refillOf(
    makeCorpus(folder, 1, size, random),
    `Refilling a node with ${formatSize(size)} of random bytes, MiB/s`,
    size / MiB,
  );

export const refillSmall: Workload = (folder, { count = 5000 }) =>
  refillOf(
    makeCorpus(folder, count, 4 * KiB, random),
    `Refilling a node with ${shown(count)} files of 4 KiB, files/s`,
    count,
  );
