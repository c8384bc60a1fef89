import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { KiB } from '../../shared/base/limits.ts';
import { formatSize } from '../../shared/base/values.ts';
import { type Corpus, makeCorpus, random } from '../corpus.ts';
import { type Figure, shown } from '../figures.ts';
import type { Lab } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { peakMiB } from '../usage.ts';
import { transfer } from './transfer.ts';
import type { Workload } from './workload.ts';

type Measure = (lab: Lab, mesh: Dropmesh, corpus: Corpus) => Promise<Figure[]>;

/** The same measurement at one size and at ten times it, each on a mesh of its own. */
function tenfold(
  folder: string,
  make: (folder: string, times: number) => Corpus,
  measure: Measure,
): ReturnType<Workload> {
  const corpora = [1, 10].map((times) => {
    mkdirSync(join(folder, `x${times}`));
    return make(join(folder, `x${times}`), times);
  });
  return {
    async dropmesh(outer) {
      const figures: Figure[] = [];
      for (const corpus of corpora) {
        figures.push(...(await outer.nested(async (lab) => measure(lab, await Dropmesh.start(lab), corpus))));
      }
      return figures;
    },
  };
}

async function ingestFigures(label: string, lab: Lab, mesh: Dropmesh, corpus: Corpus): Promise<Figure[]> {
  return [
    { row: `${label}: time, s`, value: await transfer(lab, mesh, corpus) },
    { row: `${label}: watcher's peak, MiB`, value: peakMiB(mesh.up, 'watch') },
    { row: `${label}: largest node's peak, MiB`, value: peakMiB(mesh.up, 'node') },
  ];
}

export const growFile: Workload = (folder, { size }) =>
  tenfold(
    folder,
    (place, times) => makeCorpus(place, 1, size * times, random),
    (lab, mesh, corpus) => ingestFigures(`One file of ${formatSize(corpus.bytes)}`, lab, mesh, corpus),
  );

export const growFolder: Workload = (folder, { count = 10_000 }) =>
  tenfold(
    folder,
    (place, times) => makeCorpus(place, count * times, 4 * KiB, random),
    (lab, mesh, corpus) => ingestFigures(`${shown(corpus.hashes.size)} files waiting`, lab, mesh, corpus),
  );
