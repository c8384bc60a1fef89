import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Api } from '../support/api.ts';
import { dropFile } from '../support/files.ts';
import { useNodes } from '../support/in-process.ts';
import { Mesh } from '../support/mesh.ts';
import { scrape } from '../support/metrics.ts';
import { reservePort } from '../support/ports.ts';
import { until } from '../support/wait.ts';

const [a] = useNodes('a');

async function watch(flags) {
  const mesh = Object.assign(new Mesh(), { nodes: [a] });
  onTestFinished(() => mesh.close());
  const [folder, port] = [mesh.folder(), await reservePort()];
  const watcher = mesh.watch(folder, { 'metrics-port': port, ...flags });
  return { folder, watcher, url: `http://127.0.0.1:${port}` };
}

test('the watcher serves its own metrics, to those who have a token', async () => {
  const { folder, url } = await watch({ hold: '1h', 'read-tokens': 'reader' });
  symlinkSync('nowhere', join(folder, 'link'));
  dropFile(folder, 'f', 'twelve bytes');
  const api = new Api(url, { token: 'reader' });
  await until('the file is held', async () => (await scrape(api))['dropmesh_watcher_files{state="held"}'] === 1);
  expect(await scrape(api)).toMatchObject({
    dropmesh_watcher_stored_files_total: 1,
    dropmesh_watcher_stored_bytes_total: 12,
    dropmesh_watcher_error: 0,
    dropmesh_watcher_free_bytes: expect.toSatisfy((bytes) => bytes > 0),
    'dropmesh_watcher_files{state="skipped"}': 1,
  });
  expect((await fetch(`${url}/metrics`)).status).toBe(401);
  expect((await api.request('/metrics', { headers: { origin: 'http://other.example' } })).status).toBe(403);
});

test('it does not serve them beyond loopback without a token', async () => {
  // Loopback to the system, though not to the program.
  const { watcher } = await watch({ 'metrics-host': '127.1' });
  expect(await watcher.exited).toBe(2);
  expect(watcher.output).toContain('set DROPMESH_READ_TOKENS, or pass --no-auth');
});
