import { randomBytes } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ofetch } from 'ofetch';
import { DropmeshClient } from '../../client/index.ts';
import { reservePort } from '../../tests/support/ports.ts';
import { until } from '../../tests/support/wait.ts';
import { type Figure, median, shown } from '../figures.ts';
import { type Lab, timed } from '../lab.ts';
import { Dropmesh } from '../peers/dropmesh.ts';
import { startServer } from '../peers/servers.ts';
import type { Workload } from './workload.ts';

const singles = 15;

interface Route {
  way: string;
  /** For the nodes and the indexer. */
  common: string[];
  nodeFlags: string[];
  port: number;
  indexUrl: string;
}

async function measure(lab: Lab, count: number, { way, common, nodeFlags, port, indexUrl }: Route): Promise<Figure[]> {
  const { nodes } = await Dropmesh.start(lab, [...common, ...nodeFlags]);
  lab.start(process.execPath, [
    lab.program,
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

  async function dropAndFind(word: string, files: number): Promise<number> {
    const folder = lab.folder(word);
    for (let i = 0; i < files; i++)
      writeFileSync(join(folder, `${i}.txt`), `${'some plain words '.repeat(240)} x${word}`);
    const seconds = await timed(async () => {
      renameSync(folder, join(lab.folder('drop'), word));
      // Fetching all hits again and again would slow the index down.
      const count = (): Promise<{ count: number }> => ofetch(`${indexUrl}/_count`, { query: { q: `text:x${word}` } });
      await until('the index counts them all', async () => (await count()).count === files, 600_000);
    });
    if ((await found(`x${word}`)) !== files) throw new Error(`a search for x${word} does not find its files`);
    return seconds;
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
    for (const [i, [way, flags, nodeFlags]] of ways.entries()) {
      const common = ['--index-url', search.url, '--topic-prefix', `bench${i}`, ...flags];
      const route = { way, common, nodeFlags, port, indexUrl: `${search.url}/bench${i}-files` };
      figures.push(...(await lab.nested((lab) => measure(lab, count, route))));
    }
    return figures;
  },
});
