import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { sourcesIn, tempFolder } from '../support/files.ts';
import { dropmesh } from '../support/process.ts';
import { Sample } from '../support/sample.ts';

export function workFolder() {
  const folder = tempFolder();
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Every file below the folder, with its text. */
export function treeOf(folder) {
  return Object.fromEntries(sourcesIn(folder).map((name) => [name, readFileSync(join(folder, name), 'utf8')]));
}

export function textFile(filename, content = filename, head = {}) {
  return new Sample({ filename, pieces: [Buffer.from(content)], ...head });
}

export function start({ url }, [command, ...args], options) {
  const run = dropmesh([command, '--url', url, ...args], { stdio: 'pipe', ...options }).start();
  onTestFinished(() => run.kill());
  return run;
}

/** Runs a command against a node, to its end. */
export async function run(node, args, { input, ...options } = {}) {
  const { child, exited } = start(node, args, options);
  child.stdin.end(input);
  const [out, err, code] = await Promise.all([text(child.stdout), text(child.stderr), exited]);
  return { code, out, err };
}

export async function runJson(node, args, options) {
  const { out, ...rest } = await run(node, [...args, '--json'], options);
  return { ...rest, json: JSON.parse(out) };
}

/**
 * A link to a node. `spoil(chunk, passed, socket)` returns what to pass on of the node's replies; `passed` counts the
 * bytes of this connection. `ranges` has the first byte of each range that was asked for.
 */
export async function badLink(node, spoil) {
  const link = { ranges: [], spoil };
  const server = createServer((near) => {
    const far = connect(new URL(node.url).port, '127.0.0.1');
    let passed = 0;
    near.on('data', (chunk) => link.ranges.push(...(/range: bytes=(\d+)/i.exec(chunk)?.slice(1).map(Number) ?? [])));
    near.pipe(far).on('data', (chunk) => {
      const kept = link.spoil ? link.spoil(chunk, passed, near) : chunk;
      passed += chunk.length;
      if (kept && near.writable) near.write(kept);
    });
    near.on('error', () => undefined).on('close', () => far.destroy());
    far.on('error', () => undefined).on('close', () => near.end());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  link.url = `http://127.0.0.1:${server.address().port}`;
  return link;
}

export const cutAfter = (bytes) => (chunk, passed, socket) => (passed < bytes ? chunk : void socket.end());
export const stallAfter = (bytes) => (chunk, passed) => (passed < bytes ? chunk : undefined);
