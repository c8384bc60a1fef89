// Processes each file of a mesh once, however many of these run: node examples/worker.mjs FOLDER
// A file's result is FOLDER/ID.json. The nodes need the plug-in line-count.mjs.
import { existsSync } from 'node:fs';
import { rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DropmeshClient } from 'dropmesh';
import { lines } from './line-count.mjs';

const { DROPMESH_URL: url = 'http://127.0.0.1:7400', DROPMESH_TOKEN: token } = process.env;
const client = new DropmeshClient({ url, token });
const service = client.service(lines);

async function work({ id, filename }) {
  const path = join(process.argv[2] ?? '.', `${id}.json`);
  // The lock says that nobody else is at work, and the result says that the work is done.
  await client.withLock({ node: 'a', key: `lines/${id}`, leaseMs: 10_000, waitMs: 30_000 }, async (signal) => {
    if (existsSync(path)) return;
    const result = await service.count({ id }, { signal }).catch((error) => {
      if (error.code === 'lines.binary' || error.code === 'deleted') return { lines: 0 };
      throw error;
    });
    await service.record({ filename, lines: result.lines }, { node: 'b' });
    await writeFile(`${path}.part`, JSON.stringify({ filename, ...result }), { signal });
    await rename(`${path}.part`, path);
    console.log(`${filename}: ${result.lines}`);
  });
}

// No later try mends these. Any other failure may pass, as when a node restarts.
const lasting = ['unauthorized', 'forbidden', 'bad_request', 'unknown_method', 'unknown_node'];

for (let after; ; ) {
  try {
    const { changes, next } = await client.changes({ after });
    for (const { type, file } of changes) if (type === 'complete') await work(file);
    after = next;
    if (changes.length > 0) continue;
  } catch (error) {
    if (lasting.includes(error.code)) throw error;
    // The node's store was replaced or restored. The results make it safe to start over.
    if (error.code === 'bad_cursor') after = undefined;
    console.error(`trying again: ${error.message}`);
  }
  await sleep(500);
}
