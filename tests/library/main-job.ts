import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { dropFile, sha256, sourcesIn } from '../support/files.ts';
import { reservePort } from '../support/ports.ts';
import { until } from '../support/wait.ts';

/** The installed `up` runs the README's example, empties its folder into three nodes, and serves the console. */
export async function expectMainJob(consumer) {
  const port = await reservePort(3);
  const [first, last] = [port, port + 2].map((each) => `http://127.0.0.1:${each}`);
  const up = consumer.start(consumer.program, ['up', `--port=${port}`, '--settle=0s', '--hold=0s', '--min-free=0']);
  await up.says(/watching/);
  expect(up.output).toContain(`${first}/\n`);
  expect(up.output).toContain(`ls --url ${first}\n`);

  const example = readFileSync('README.md', 'utf8').split(/^```(?:sh)?\n/m)[3];
  expect(await consumer.run('sh', ['-ec', example], { DROPMESH_URL: first })).toMatch(/hello\.txt.*\nhello\n$/s);

  const drop = join(consumer.folder, 'drop');
  const tree = { 'scans/a.txt': Buffer.from('a'), 'scans/deep/b.bin': randomBytes(3_000_000) };
  for (const [name, bytes] of Object.entries(tree)) dropFile(drop, name, bytes);
  await until('the folder is empty', () => sourcesIn(drop).length === 0);
  const dropmesh = (...args) => consumer.run(consumer.program, [...args, '--url', last]);
  await until(
    'the last node lists both',
    async () => JSON.parse(await dropmesh('ls', 'scans/', '--json')).length === 2,
  );
  await dropmesh('get', '--prefix', 'scans/', '--out', 'back');
  for (const [name, bytes] of Object.entries(tree))
    expect(sha256(readFileSync(join(consumer.folder, 'back', name)))).toBe(sha256(bytes));

  const page = await (await fetch(first)).text();
  expect(page).toContain('Drop files or folders');
  expect(await up.stop()).toBe(0);
}
