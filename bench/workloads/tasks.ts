import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { DropmeshClient, type TaskInfo, type TaskRequest } from '../../client/index.ts';
import { KiB, MiB } from '../../shared/base/limits.ts';
import { formatSize } from '../../shared/base/values.ts';
import { until } from '../../tests/support/wait.ts';
import { makeCorpus, random, verifyFolders } from '../corpus.ts';
import { type Figure, shown } from '../figures.ts';
import { type Lab, run, timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { fromTests, startServer } from '../peers/servers.ts';
import { transfer } from './transfer.ts';
import type { Workload } from './workload.ts';

const windowMs = 10_000;

async function startWith(lab: Lab, tasks: object): Promise<[Dropmesh, DropmeshClient]> {
  const config = join(lab.folder('config'), 'config.json');
  writeFileSync(config, JSON.stringify({ tasks }));
  const plugin = fileURLToPath(new URL('../peers/waiting.mjs', import.meta.url));
  const mesh = await Dropmesh.start(lab, ['--config', config, '--plugin', plugin]);
  return [mesh, new DropmeshClient({ url: mesh.nodes[0].url })];
}

/** From the request to the task's end, the wait for a tick included. It insists on the `expected` outcomes. */
async function secondsFor(
  client: DropmeshClient,
  request: TaskRequest,
  expected: TaskInfo['outcomes'],
): Promise<number> {
  const { id } = await client.startTask(request);
  const task = await until(
    'the task has ended',
    () => client.task(id).then((task) => (task.endedAt ? task : null)),
    3_600_000,
  );
  if (task.failed > 0 || Object.entries(expected).some(([word, count]) => task.outcomes[word] !== count))
    throw new Error(`the task went wrong: ${JSON.stringify(task)}`);
  return (Date.parse(task.endedAt ?? '') - Date.parse(task.startedAt)) / 1000;
}

export const tuning: Workload = () => ({
  async dropmesh(lab) {
    const [, client] = await startWith(lab, {});
    const { id } = await client.startTask({ type: 'waiting' });
    const count = async (): Promise<number> => (await client.task(id)).succeeded;
    const figures: Figure[] = [];
    for (const concurrency of [2, 16]) {
      await client.changeTask(id, { concurrency });
      await until('the workers are busy', async () => (await client.task(id)).active === concurrency);
      const before = await count();
      const seconds = await timed(() => sleep(windowMs));
      figures.push({
        row: `Items that wait 20 ms, concurrency ${concurrency}, a second`,
        value: ((await count()) - before) / seconds,
      });
    }
    return figures;
  },
});

export const scrubAndExport: Workload = (folder, { size, count = 5000 }) => {
  const kinds = [
    {
      corpus: makeCorpus(mkdtempSync(join(folder, 'large')), 1, size, random, 'large'),
      what: `${formatSize(size)}, MiB/s`,
      amount: size / MiB,
    },
    {
      corpus: makeCorpus(mkdtempSync(join(folder, 'small')), count, 4 * KiB, random, 'small'),
      what: `${shown(count)} files of 4 KiB, files/s`,
      amount: count,
    },
  ];
  return {
    async dropmesh(lab) {
      const [mesh, client] = await startWith(lab, { folders: { out: lab.folder('out') } });
      const figures: Figure[] = [];
      for (const { corpus, what, amount } of kinds) {
        const storing = await transfer(lab, mesh, corpus);
        await mesh.settled();
        const prefix = (await client.list({ limit: 1 })).files[0]?.filename.replace(/-\d+\.dat$/, '');
        const files = corpus.hashes.size;
        const scrub = await secondsFor(
          client,
          { type: 'scrub', params: { prefix, bandwidth: '1TiB' } },
          { intact: files },
        );
        const written = await secondsFor(client, { type: 'export', params: { prefix } }, { written: files });
        const got = lab.folder('got');
        const args = [lab.program, 'get', '--url', mesh.nodes[0].url, `--prefix=${prefix}`, '--out', got];
        const getting = await timed(() => run(process.execPath, args, { maxBuffer: Infinity }));
        await verifyFolders(corpus, [join(got, 'batch'), lab.folder('out', 'local', 'batch')]);
        figures.push(
          { row: `Storing ${what}`, value: amount / storing },
          { row: `get --prefix of ${what}`, value: amount / getting },
          { row: `Unthrottled scrub of ${what}`, value: amount / scrub },
          { row: `Export of ${what}`, value: amount / written },
        );
      }
      return figures;
    },
  };
};

export const reconcile: Workload = (_folder, { count = 20_000 }) => ({
  async dropmesh(lab) {
    type Records = Record<'createShop' | 'plantRecords' | 'pairOf', (...args: unknown[]) => Promise<unknown>>;
    const { createShop, plantRecords, pairOf } = await fromTests<Records>('system/integrations/records');
    const [database, search] = await Promise.all([startServer(lab, 'Cassandra'), startServer(lab, 'OpenSearch')]);
    const cql = database.client();
    lab.onClose(() => cql.shutdown());
    await createShop(cql);
    await plantRecords(cql, search, 'records', count);
    const [, client] = await startWith(lab, { reconcile: { shop: pairOf(database, search) } });
    const first = await secondsFor(client, { type: 'reconcile' }, { equal: Math.floor((count + 1) / 5) });
    const second = await secondsFor(client, { type: 'reconcile' }, { equal: count });
    return [
      { row: `Reconcile of ${shown(count)} records in five cases, a second`, value: count / first },
      { row: 'The same once they are equal, a second', value: count / second },
    ];
  },
});
