import { randomBytes } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DropmeshClient } from '../../client/index.ts';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import { type Figure, median, shown } from '../figures.ts';
import { type Lab, timed } from '../lab.ts';
import { Dropmesh, program } from '../peers/dropmesh.ts';
import { startServer } from '../peers/servers.ts';
import type { Workload } from './workload.ts';

const singles = 15;

async function measure(
  lab: Lab,
  way: string,
  count: number,
  common: string[],
  own: string[],
  port: number,
): Promise<Figure[]> {
  const { nodes } = await Dropmesh.start(lab, [...common, ...own]);
  lab.start(process.execPath, [
    program,
    'indexer',
    '--nodes',
    nodes.map(({ url }) => url).join(),
    '--port',
    port,
    ...common,
  ]);
  const client = new DropmeshClient({ url: nodes[0].url });

  async function found(q: string): Promise<number> {
    let total = 0;
    for (let cursor: string | null | undefined; cursor !== null; ) {
      const page = await client.search({ q, cursor, limit: 1000 });
      total += page.files.length;
      cursor = page.next;
    }
    return total;
  }

  function dropAndFind(word: string, files: number): Promise<number> {
    const folder = lab.folder(word);
    for (let i = 0; i < files; i++)
      writeFileSync(join(folder, `${i}.txt`), `${'some plain words '.repeat(240)} x${word}`);
    return timed(async () => {
      renameSync(folder, join(lab.folder('drop'), word));
      // Each look costs the index more as the hits get more.
      await until('all are found', async () => (await found(`x${word}`)) === files || sleep(files / 2, false), 600_000);
    });
  }

  await dropAndFind('first', 1);
  const seconds: number[] = [];
  for (let i = 0; i < singles; i++) {
    // The files should meet the ticks and the index's refreshes at every phase.
    await sleep((2000 * i) / singles);
    seconds.push(await dropAndFind(`single${i}`, 1));
  }
  return [
    { row: `From a drop to searchable through ${way}, s`, value: median(seconds) },
    { row: `The same for ${shown(count)} files at once, through ${way}, s`, value: await dropAndFind('many', count) },
  ];
}

export const searchable: Workload = (_folder, { count = 1000 }) => ({
  async dropmesh(lab) {
    const [kafka, search, port] = await Promise.all([
      startServer(lab, 'Kafka'),
      startServer(lab, 'OpenSearch'),
      reservePort(),
    ]);
    const ways: [string, string[], string[]][] = [
      [
        'the webhook',
        ['--webhook-secret', randomBytes(32).toString('base64')],
        ['--webhook', `http://127.0.0.1:${port}/events`],
      ],
      ['Kafka', ['--kafka', kafka.address], []],
    ];
    const figures: Figure[] = [];
    for (const [i, [way, flags, own]] of ways.entries()) {
      const common = ['--index-url', search.url, '--topic-prefix', `bench${i}`, ...flags];
      figures.push(...(await lab.nested((lab) => measure(lab, way, count, common, own, port))));
    }
    return figures;
  },
});
