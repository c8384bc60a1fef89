import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { encodeBatch } from '../../../shared/protocol/batch.ts';
import { dropFile } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { Relay } from '../../support/relay.ts';
import { send } from '../../support/requests.ts';
import { Sample } from '../../support/sample.ts';
import { until } from '../../support/wait.ts';
import { buildRelease, releases } from './release.ts';

describe.each(releases)('a watcher that withdraws an upload beside %s', (commit) => {
  let old: string;
  beforeAll(() => {
    old = buildRelease(commit);
  });

  /** Node a has the file whole, and b half of it. `answered` are the nodes that the watcher has heard from. */
  async function start(releases) {
    const uris = [1, 2].map(() => freshDatabase(inject('mongoUri')));
    const mesh = await Mesh.start(uris, { releases });
    onTestFinished(() => mesh.close());
    const [[a, b], folder, file] = [mesh.nodes, mesh.folder(), new Sample({ sizes: [9, 9] })];
    await send(a, { batch: Buffer.concat(encodeBatch([file.whole()])) });
    await send(b, { batch: Buffer.concat(encodeBatch([file.closing(1)])) });

    const [answered, urls] = [[], []];
    for (const node of mesh.nodes) {
      const relay = await Relay.start(node.url);
      onTestFinished(() => relay.close());
      relay.intercept = ({ path }, forward) =>
        forward().finally(() => path.endsWith('/withdraw') && answered.push(node.name));
      urls.push(relay.url);
    }
    const line = (value) => `${JSON.stringify([`withdraw:${file.id}`, value])}\n`;
    const state = dropFile(folder, '.dropmesh/state.jsonl', `{"version":1}\n${line(file.head)}`);
    mesh.watch(folder, { nodes: urls.join() });
    const isOver = () => readFileSync(state, 'utf8').includes(line(null));
    return { a, b, file, answered, isOver };
  }

  test("does not stop at an old node's word, since that may have the only copy and lose it", async () => {
    const { a, b, file, answered, isOver } = await start({ a: old });
    await until('the old node has answered', () => answered.includes('a'));
    await a.withStore((db) => db.dropDatabase());
    await until('the watcher is done with it', isOver);
    expect(await b.files({ state: 'receiving' })).toEqual([]);
    expect(await b.files({ state: 'deleted' })).toMatchObject([{ id: file.id }]);
  });

  test('stops once each has answered, if all its nodes are old', async () => {
    const { answered, isOver } = await start({ a: old, b: old });
    await until('the watcher is done with it', isOver);
    expect(answered).toEqual(['a', 'b']);
  });
});
