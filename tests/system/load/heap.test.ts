import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { MiB } from '../../../shared/base/limits.ts';

test('objects that outlive a few collections of the young space do not pile up in the old', async () => {
  const program = fileURLToPath(new URL('programs/garbage.mjs', import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, ['--import=tsx', program]);
  expect(Number(stdout)).toBeGreaterThan(16 * MiB);
  expect(Number(stdout)).toBeLessThan(64 * MiB);
});
