import { execFileSync } from 'node:child_process';
import { DropmeshClient } from '../../client/index.ts';
import { dropFile } from '../support/files.ts';

export const clientOf = ({ url }, token?) => new DropmeshClient({ url, token });

export function writeTree(folder, tree) {
  for (const [name, content] of Object.entries(tree)) dropFile(folder, name, content);
}

let count = 0;

/** Stores the files and closes their run, as a producer would. A file named DONE is its marker. */
export async function makeRun(node, name, tree, { producer = 'p1', token, copies, folders } = {}) {
  const client = clientOf(node, token);
  const stored = {};
  for (const [path, content] of Object.entries(tree))
    stored[path] = await client.put(content, {
      producer,
      filename: `${name}/${path}`,
      timestamp: 1e12 + 10 * ++count,
      copies,
    });
  const files = Object.entries(stored).map(([path, { timestamp, size, sha256 }]) => {
    return { path, timestamp, size, sha256, marker: path === 'DONE' };
  });
  const request = { producer, name, files, folders, copies };
  return { ...(await client.closeRun(request)), stored, request };
}

export async function runsOn(node, query = {}) {
  return (await clientOf(node).runs(query)).runs;
}

/** Throws unless the real sha256sum is content with the folder. */
export function checkSums(cwd, input) {
  execFileSync('sha256sum', ['-c', '--strict', '--quiet', ...(input ? [] : ['SHA256SUMS'])], {
    cwd,
    input,
    stdio: 'pipe',
  });
}
