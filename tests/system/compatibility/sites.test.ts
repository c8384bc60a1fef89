import { randomBytes } from 'node:crypto';
import { expect, inject, onTestFinished, test } from 'vitest';
import { KiB } from '../../../shared/base/limits.ts';
import { Client } from '../../../shared/http/client/client.ts';
import { clientOf } from '../../access/support.ts';
import { store } from '../../names/support.ts';
import { dropFile } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { runDropmesh } from '../../support/process.ts';
import { limitingProxy } from '../../support/proxy.ts';
import { Sample } from '../../support/sample.ts';
import { unpack } from '../../support/zip.ts';
import { buildRelease, releases } from './release.ts';

test.each(releases)(
  'a node of %s stores no segment as a body, takes the new report, and does not disturb the trash or an archive',
  async (commit) => {
    const mesh = await Mesh.start(
      [1, 2].map(() => freshDatabase(inject('mongoUri'))),
      { releases: { b: buildRelease(commit) } },
    );
    onTestFinished(() => mesh.close());
    const [a, b] = mesh.nodes;
    const proxy = await limitingProxy(b.url, 100 * KiB);
    onTestFinished(proxy.close);
    const sending = new Client().postBatch(proxy.url, '/ingest', [new Sample({ sizes: [300 * KiB] }).whole()], {});
    await expect(sending).rejects.toThrow('raise its limit, or upgrade the node');
    expect(await b.files({ state: 'receiving' })).toEqual([]);

    const folder = mesh.folder();
    for (const name of ['x', '.DS_Store']) dropFile(folder, name, name);
    const flags = ['--name=p1', `--nodes=${b.url}`, '--settle=0s', '--once', '--bandwidth=00:00,1MiB'];
    expect((await runDropmesh(['watch', folder, ...flags])).code).toBe(0);
    expect((await b.status()).producers).toMatchObject([{ name: 'p1', skipped: 0 }]);
    const { id } = await store(a, 'gone', randomBytes(10));
    await mesh.converge(2);
    await clientOf(a).delete(id);
    expect((await clientOf(a).list({ scope: 'mesh', state: 'deleted', restorable: true })).files).toMatchObject([
      { id },
    ]);
    expect(unpack(Buffer.concat(await (await clientOf(a).archive({ producer: 'p1' })).toArray()))).toEqual({
      'p1/x': 'x',
    });
  },
  300_000,
);
