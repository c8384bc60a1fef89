import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { expect, inject, onTestFinished, test } from 'vitest';
import { dropFile } from '../support/files.ts';
import { freshDatabase, Mesh } from '../support/mesh.ts';
import { eventually, panel, row, shows, useBrowser } from './browser.ts';

const open = useBrowser();

/** Serves a node below a path, as the gateway does. */
async function serveBelow(prefix, node) {
  const server = createServer((incoming, outgoing) => {
    const { method, headers } = incoming;
    const path = incoming.url.slice(prefix.length) || '/';
    const upstream = request(node.url + path, { method, headers }, (reply) => {
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
    });
    incoming.pipe(upstream.on('error', () => outgoing.writeHead(502).end('Bad Gateway')));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}${prefix}`;
}

test('behind a gateway, the built program shows a drop arrive, a peer die and return, and its own death', async () => {
  const mesh = await Mesh.start([1, 2, 3].map(() => freshDatabase(inject('mongoUri'))));
  onTestFinished(() => mesh.close());
  const [a, , c] = mesh.nodes;
  mesh.run(['tick', '--nodes', mesh.urls, '--every', '300ms']);
  const url = await serveBelow('/nodes/a', a);
  const page = await open(url);
  const summary = panel(page, 'Summary');
  await shows(panel(page, 'Latest files'), 'No files yet');
  expect(await page.getByRole('link', { name: 'b', exact: true }).getAttribute('href')).toBe(url.replace(/a$/, 'b/'));

  const [folder, bytes] = [mesh.folder(), randomBytes(3_000_000)];
  dropFile(folder, 'scans/one.tif', bytes);
  mesh.watch(folder);
  await shows(row(page, 'Latest files', 'scans/one.tif'), 'a b c');
  await shows(row(page, 'Producers', 'p1'), 'Safe to wipe, scanned');
  await shows(panel(page, 'Fragments per minute'), '3 fragments');
  await shows(summary, 'All is well');
  const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Download').click()]);
  expect(download.suggestedFilename()).toBe('one.tif');
  expect(readFileSync(await download.path()).equals(bytes)).toBe(true);

  await c.process.kill();
  await shows(summary, 'Node c is failing');
  await shows(row(page, 'Nodes', /^c/), 'Failing');
  await eventually(() => page.title()).toBe('1 problem · Overview · node a · dropmesh');
  await c.start();
  await shows(summary, 'All is well');

  await a.process.kill();
  await shows(summary, 'Node a is not answering');
  await shows(row(page, 'Nodes', /^b/), 'Unknown');
  await shows(row(page, 'Producers', 'p1'), 'Unknown');
  await a.start();
  await shows(summary, 'All is well');
});
