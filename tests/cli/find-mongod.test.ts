import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { workFolder } from './support.ts';

test.each([
  ['8.0.23', 'cache/dropmesh/conda-mongodb/bin/mongod'],
  ['8.3.10', 'bin/mongod'],
])('of mongod %s on PATH and an installed 8.3.7, the newer is taken', async (version, expected) => {
  const root = workFolder();
  for (const [path, its] of [
    ['bin/mongod', version],
    ['cache/dropmesh/conda-mongodb/bin/mongod', '8.3.7'],
  ]) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), `#!/bin/sh\necho db version v${its}\n`, { mode: 0o755 });
  }
  writeFileSync(join(root, 'cache/dropmesh/conda-mongodb/installed'), '');
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('XDG_CACHE_HOME', join(root, 'cache')).stubEnv('PATH', join(root, 'bin')).stubEnv('MONGOD_BIN', '');
  const { findMongod } = await import('../../cli/local/find-mongod.ts');
  expect(await findMongod(console.log)).toBe(join(root, expected));
});
