import { rm } from 'node:fs/promises';
import { build } from 'esbuild';

await rm('dist', { recursive: true, force: true });
await build({
  entryPoints: { dropmesh: 'cli/main.ts' },
  outdir: 'dist',
  bundle: true,
  // A command loads only its own code: the watcher never loads the MongoDB driver.
  splitting: true,
  packages: 'external',
  format: 'esm',
  platform: 'node',
  target: 'node20',
});
