import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { Consumer } from './consumer.ts';
import { expectMainJob } from './main-job.ts';

const consumer = new Consumer();

beforeAll(async () => consumer.install(await consumer.cloned()));

test('installed from git, the package builds itself and does the main job', async () => {
  expect(existsSync(join(consumer.folder, 'node_modules/dropmesh/dist/types/client/index.d.ts'))).toBe(true);
  await expectMainJob(consumer);
});

test('the lockfile names no registry, so it installs from any', () => {
  expect(readFileSync('package-lock.json', 'utf8')).not.toContain('"resolved"');
});
