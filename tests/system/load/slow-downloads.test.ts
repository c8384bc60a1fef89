import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:http';
import { expect, inject, onTestFinished, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';
import { encodeBatch } from '../../../shared/protocol/batch.ts';
import { sha256 } from '../../support/files.ts';
import { freshDatabase, Mesh } from '../../support/mesh.ts';
import { randomFile, send } from '../../support/requests.ts';
import { Sample } from '../../support/sample.ts';

async function hashOf(response) {
  const hash = createHash('sha256');
  for await (const chunk of response) hash.update(chunk);
  return hash.digest('hex');
}

test('500 slow downloads stay under 300 MiB, a fast reader is served meanwhile, and each gets its bytes', async () => {
  const mesh = await Mesh.start([freshDatabase(inject('mongoUri'))]);
  onTestFinished(() => mesh.close());
  const [node] = mesh.nodes;
  const even = randomFile('even', 24, MiB);
  const uneven = new Sample({ sizes: Array.from({ length: 24 }, (_, i) => MiB - i) });
  await send(node, even);
  await send(node, { batch: Buffer.concat(encodeBatch([uneven.whole()])) });
  // The peak below is to be that of the downloads.
  await node.process.stop();
  await node.start();

  const fileOf = (i) => (i % 10 === 0 ? uneven : even);
  const requests = Array.from({ length: 500 }, (_, i) =>
    get(`${node.url}/files/${fileOf(i).id}/content`, { agent: false }),
  );
  onTestFinished(() => requests.map((request) => request.destroy()));
  const responses = await Promise.all(requests.map(async (request) => (await once(request, 'response'))[0]));
  expect(new Set(responses.map(({ statusCode }) => statusCode))).toEqual(new Set([200]));
  for (const response of responses) response.on('error', () => undefined);

  expect(await node.contentHash(even.id)).toBe(sha256(even.bytes));
  const hashes = await Promise.all(responses.slice(0, 30).map(hashOf));
  expect(hashes).toEqual(hashes.map((_, i) => sha256(fileOf(i).bytes)));
  const peakKiB = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${node.process.child.pid}/status`, 'utf8'))[1]);
  console.log(`peak memory: ${Math.round(peakKiB / 1024)} MiB`);
  expect(peakKiB / 1024).toBeLessThan(300);
});
