import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { ofetch } from 'ofetch';
import { KiB } from '../../shared/base/limits.ts';
import { formatSize } from '../../shared/base/values.ts';
import type { Status } from '../../shared/protocol/status.ts';
import { until } from '../../tests/support/wait.ts';
import { type Corpus, makeCorpus, random } from '../corpus.ts';
import { type Figure, median, shown } from '../figures.ts';
import { type Lab, timed } from '../lab.ts';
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

/** A call that says `ran: false` met the scheduler's own tick, and does not count. */
async function typicalMs(url: string, method = 'GET'): Promise<number> {
  const samples: number[] = [];
  while (samples.length < 31) {
    let reply: { ran?: boolean } = {};
    const seconds = await timed(async () => {
      reply = await ofetch(url, { method });
    });
    if (reply.ran !== false) samples.push(1000 * seconds);
  }
  return median(samples);
}

export const growFolder: Workload = (folder, { count = 10_000 }) =>
  tenfold(
    folder,
    (place, times) => makeCorpus(place, count * times, 4 * KiB, random),
    async (lab, mesh, corpus) => {
      const files = `${shown(corpus.hashes.size)} files`;
      const figures = await ingestFigures(`${files} waiting`, lab, mesh, corpus);
      const [{ url }] = mesh.nodes;
      const held = async (): Promise<number | undefined> => (await ofetch<Status>(`${url}/status`)).producers[0]?.held;
      await until('the originals are released', async () => (await held()) === 0, 3_600_000);
      await mesh.settled();
      return [
        ...figures,
        { row: `${files} stored: an idle tick, ms`, value: await typicalMs(`${url}/sync-tick`, 'POST') },
        { row: `${files} stored: a page of /files, ms`, value: await typicalMs(`${url}/files`) },
        { row: `${files} stored: /status, ms`, value: await typicalMs(`${url}/status`) },
      ];
    },
  );
