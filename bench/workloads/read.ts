import { fileURLToPath } from 'node:url';
import { DropmeshClient } from '../../client/index.ts';
import { KiB, MiB } from '../../shared/base/limits.ts';
import { formatSize } from '../../shared/base/values.ts';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import { type Corpus, makeCorpus, random, verify, verifyFolders } from '../corpus.ts';
import { curl, download } from '../download.ts';
import { type Figure, shown } from '../figures.ts';
import { type Lab, run, timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { startGarage } from '../peers/garage.ts';
import { startGridFs } from '../peers/gridfs.ts';
import type { HttpRig, Rig, S3Remote } from '../peers/rig.ts';
import { transfer } from './transfer.ts';
import type { Workload } from './workload.ts';

async function filled<R extends Rig>(lab: Lab, rig: R, corpus: Corpus): Promise<R> {
  await transfer(lab, rig, corpus);
  if (rig instanceof Dropmesh) await rig.settled();
  await run('sync');
  return rig;
}

/** One measurement for each peer that serves files over HTTP. */
function overHttp(corpus: Corpus, measure: (rig: Pick<HttpRig, 'urlOf'>) => Promise<Figure[]>): ReturnType<Workload> {
  return {
    dropmesh: async (lab) => measure(await filled(lab, await Dropmesh.start(lab), corpus)),
    garage: async (lab) => measure(await filled(lab, await startGarage(lab), corpus)),
    async node(lab) {
      const port = await reservePort();
      lab.start(process.execPath, [fileURLToPath(new URL('../peers/files.mjs', import.meta.url)), corpus.folder, port]);
      await until('Node listens', () => fetch(`http://127.0.0.1:${port}/none`));
      return measure({ urlOf: (name) => `http://127.0.0.1:${port}/${name}` });
    },
  };
}

export const read: Workload = (folder, { size }) => {
  const corpus = makeCorpus(folder, 1, size, random);
  async function measure(read: (name: string) => Promise<number>): Promise<Figure[]> {
    let bytes = 0;
    const seconds = await timed(async () => {
      for (const name of corpus.hashes.keys()) bytes += await read(name);
    });
    if (bytes !== size) throw new Error(`the read gave ${bytes} of ${size} bytes`);
    return [{ row: `Reading ${formatSize(size)} of random bytes, MiB/s`, value: size / MiB / seconds }];
  }
  return {
    ...overHttp(corpus, (rig) => measure((name) => curl(rig.urlOf(name)))),
    gridfs: async (lab) => measure((await filled(lab, await startGridFs(lab), corpus)).read),
  };
};

/** With a key, so that each side checks signatures. */
async function startDropmeshS3(lab: Lab): Promise<Dropmesh & { s3: S3Remote }> {
  const port = await reservePort(3);
  const mesh = await Dropmesh.start(lab, [`--s3-port=${port}`], 'token-of-the-benchmark');
  const { secret } = await new DropmeshClient({ url: mesh.nodes[0].url, token: mesh.token }).addKey({
    name: 'reader',
    can: ['read'],
  });
  const env = {
    ...{ PATH: process.env.PATH, RCLONE_CONFIG: '', RCLONE_S3_PROVIDER: 'Other' },
    ...{
      RCLONE_S3_ENDPOINT: `http://127.0.0.1:${port}`,
      RCLONE_S3_ACCESS_KEY_ID: 'reader',
      RCLONE_S3_SECRET_ACCESS_KEY: secret,
    },
  };
  return Object.assign(mesh, { s3: { path: ':s3:local/batch', env } });
}

/** `rclone copy` with its defaults. */
function overS3(corpus: Corpus, row: string, amount: number): ReturnType<Workload> {
  async function measure(lab: Lab, rig: Rig & { s3: S3Remote }): Promise<Figure[]> {
    const { path, env } = (await filled(lab, rig, corpus)).s3;
    const seconds = await timed(() => run('rclone', ['copy', path, lab.folder('back')], { env }));
    await verifyFolders(corpus, [lab.folder('back')]);
    return [{ row, value: amount / seconds }];
  }
  return {
    dropmesh: async (lab) => measure(lab, await startDropmeshS3(lab)),
    garage: async (lab) => measure(lab, await startGarage(lab)),
  };
}

export const s3Large: Workload = (folder, { size }) =>
  overS3(makeCorpus(folder, 4, size / 4, random), `rclone copy of ${formatSize(size)} in 4 files, MiB/s`, size / MiB);

export const s3Small: Workload = (folder, { count = 5000 }) =>
  overS3(makeCorpus(folder, count, 4 * KiB, random), `rclone copy of ${shown(count)} files of 4 KiB, files/s`, count);

export const readSmall: Workload = (folder, { count = 5000 }) => {
  const corpus = makeCorpus(folder, count, 4 * KiB, random);
  return overHttp(corpus, async (rig) => {
    const seconds = await timed(() => verify(corpus, 'a download', (name) => download(rig.urlOf(name))));
    return [{ row: `Reading ${shown(count)} files of 4 KiB, files/s`, value: count / seconds }];
  });
};
