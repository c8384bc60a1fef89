import { KiB, MiB } from '../../shared/base/limits.ts';
import { formatSize } from '../../shared/base/values.ts';
import { type Corpus, type Filler, linkInto, logText, makeCorpus, random as randomFiller } from '../corpus.ts';
import { type Figure, shown } from '../figures.ts';
import { type Lab, run, timed } from '../lab.ts';
import { startCp } from '../peers/cp.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { startGarage } from '../peers/garage.ts';
import { startGridFs } from '../peers/gridfs.ts';
import type { Rig } from '../peers/rig.ts';
import { startRsync } from '../peers/rsync.ts';
import { startSyncthing } from '../peers/syncthing.ts';
import { accounted } from '../usage.ts';
import type { Workload } from './workload.ts';

/** Seconds until three copies are on disk. They are verified afterwards. */
export async function transfer(lab: Lab, rig: Rig, corpus: Corpus): Promise<number> {
  const staged = linkInto(lab.folder('batch'), corpus);
  await run('sync');
  const copy = (): Promise<number> => timed(() => rig.copy(staged));
  const seconds = await (rig instanceof Dropmesh ? accounted(rig.up, copy) : copy());
  await rig.verify(staged);
  return seconds;
}

function race(corpus: Corpus, row: string, amount: number): ReturnType<Workload> {
  const entry =
    (start: (lab: Lab) => Promise<Rig>) =>
    async (lab: Lab): Promise<Figure[]> => [{ row, value: amount / (await transfer(lab, await start(lab), corpus)) }];
  return {
    dropmesh: entry(Dropmesh.start),
    rsync: entry(startRsync),
    syncthing: entry(startSyncthing),
    garage: entry(startGarage),
    gridfs: entry(startGridFs),
    cp: entry(startCp),
  };
}

function large(what: string, fill: Filler): Workload {
  return (folder, { size }) =>
    race(makeCorpus(folder, 1, size, fill), `${formatSize(size)} of ${what}, MiB/s`, size / MiB);
}

export const text = large('log text', logText);
export const random = large('random bytes', randomFiller);

function many(usualCount: number, size: number): Workload {
  return (folder, { count = usualCount }) =>
    race(makeCorpus(folder, count, size, randomFiller), `${shown(count)} files of ${formatSize(size)}, files/s`, count);
}

export const small = many(5000, 4 * KiB);
export const medium = many(2000, 256 * KiB);
