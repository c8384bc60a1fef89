import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { fileId } from '../../../shared/protocol/file.ts';
import { encodeJsonFragment } from '../../../shared/protocol/json-fragment.ts';
import { Mesh } from '../../support/mesh.ts';
import { Mongod } from '../../support/mongod.ts';

test('an acknowledgement means the journal: it survives kill -9 of the node and its mongod', async () => {
  const mongod = await Mongod.start();
  onTestFinished(() => mongod.remove());
  const mesh = await Mesh.start([`${mongod.uri}/store`]);
  onTestFinished(() => mesh.close());
  const [node] = mesh.nodes;

  const acknowledged = new Map();
  // Without the wait, mongod would still flush by itself now and then, so one round could be lucky.
  for (let round = 0; round < 3; round++) {
    for (let i = 0; i < 10; i++) {
      const head = { producer: 'p1', filename: `${round}-${i}`, timestamp: 1, total: 1 };
      const bytes = randomBytes(500);
      expect((await node.post('/ingest', encodeJsonFragment(head, 1, bytes))).status).toBe(200);
      acknowledged.set(fileId(head), bytes);
    }
    await Promise.all([mongod.kill(), node.process.kill()]);
    await Promise.all([mongod.start().ready(), node.start()]);
    for (const [id, bytes] of acknowledged) expect(await node.content(id)).toEqual(bytes);
  }
});
