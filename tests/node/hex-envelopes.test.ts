import { randomBytes } from 'node:crypto';
import { expect, inject, onTestFinished, test } from 'vitest';
import { sha256 } from '../support/files.ts';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { hex, md5 } from '../support/requests.ts';
import { until } from '../support/wait.ts';

const total = 60;
const bytes = randomBytes(total * 512 - 200);

function postEnvelope(node, index) {
  const text = hex(bytes.subarray((index - 1) * 512, index * 512));
  const body = hex(
    JSON.stringify({
      payload: { metadata: { instance: 'java', checksum: md5(text) }, text },
      timestamp: '2021-08-27T10:10:51.550Z',
      filename: 'WordNet_1X.txt',
      total: String(total),
      index: String(index),
    }),
  );
  return node.post(`/api/consumer/fragment/${md5(body)}`, body);
}

test('hex envelopes, shuffled, repeated and spread over the nodes, read back whole from each', async () => {
  const mesh = await Mesh.start([1, 2, 3].map(() => freshDatabase(inject('mongoUri'))));
  onTestFinished(() => mesh.close());
  // Every index once, and a third of them twice more: to the same node and to another. Hashes give a fixed shuffle.
  const posts = Array.from({ length: total }, (_, i) => i + 1)
    .flatMap((index) => (index <= total / 3 ? [0, 0, 1] : [0]).map((shift) => [index, (index + shift) % 3]))
    .map(([index, node], i) => ({ index, node: mesh.nodes[node], rank: md5(String(i)) }))
    .sort((x, y) => x.rank.localeCompare(y.rank));
  while (posts.length > 0) {
    const replies = await Promise.all(posts.splice(0, 25).map(({ node, index }) => postEnvelope(node, index)));
    for (const reply of replies) expect([reply.status, await reply.text()]).toEqual([200, 'OK']);
  }
  for (const node of mesh.nodes) expect(await node.files()).toEqual([]);

  await mesh.converge(1);
  for (const node of mesh.nodes) {
    const file = await until('a tick has hashed the file', async () => {
      await node.tick();
      return (await node.files()).find((file) => file.sha256);
    });
    expect(file).toMatchObject({ uniqueFileName: 'WordNet_1X.txt-1630059051550', total, sha256: sha256(bytes) });
  }
  for (const node of mesh.nodes) {
    const others = mesh.nodes.filter((other) => other !== node);
    for (const other of others) other.process.freeze();
    expect(await node.contentHash((await node.files())[0].id)).toBe(sha256(bytes));
    for (const other of others) other.process.thaw();
  }
});
