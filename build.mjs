import { rm } from 'node:fs/promises';
import { build } from 'esbuild';

await rm('dist', { recursive: true, force: true });
await build({
  entryPoints: { dropmesh: 'cli/main.ts' },
  outdir: 'dist',
  bundle: true,
  // A command loads only its own code: the watcher never loads the MongoDB driver.
  splitting: true,
  // Libraries are bundled, since finding their hundreds of files would take most of a start. These few are seldom
  // loaded, or look for files of their own.
  external: ['mongodb-memory-server-core', 'pino-pretty'],
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
  format: 'esm',
  platform: 'node',
  target: 'node20',
});

// The console's script and style, which functions/console finds beside the program.
await build({
  entryPoints: { console: 'web/main.tsx' },
  outdir: 'dist',
  bundle: true,
  minify: true,
  target: 'es2022',
});
