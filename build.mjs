import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { build } from 'esbuild';

await rm('dist', { recursive: true, force: true });
const program = await build({
  // All directly in dist/, since the console and the indexer look for files beside their own chunks.
  entryPoints: {
    dropmesh: 'cli/main.ts',
    client: 'client/index.ts',
    functions: 'library/index.ts',
    documents: 'indexer/documents/main.ts',
  },
  outdir: 'dist',
  bundle: true,
  // A command loads only its own code: the watcher never loads the MongoDB driver.
  splitting: true,
  // Libraries are bundled, since finding their hundreds of files would take most of a start. These few are seldom
  // loaded, or look for files of their own.
  external: ['mongodb-memory-server-core', 'pino-pretty'],
  // The other build of this one looks for a file of its own.
  alias: { '@platformatic/wasm-utils': './node_modules/@platformatic/wasm-utils/dist/bundled.js' },
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
  format: 'esm',
  platform: 'node',
  target: 'node20',
  metafile: true,
});

const page = await build({
  entryPoints: { console: 'web/main.tsx' },
  outdir: 'dist',
  bundle: true,
  minify: true,
  target: 'es2022',
  metafile: true,
});

async function noticeOf(folder) {
  const { name, version, license } = JSON.parse(await readFile(`${folder}/package.json`, 'utf8'));
  const files = (await readdir(folder)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  const texts = await Promise.all(files.map((file) => readFile(`${folder}/${file}`, 'utf8')));
  return [`===== ${name} ${version} (${license}) =====`, ...texts].join('\n\n');
}

// The licences of the bundled libraries ask that their text goes with every copy.
const inputs = Object.keys({ ...program.metafile.inputs, ...page.metafile.inputs });
const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
await writeFile('dist/LICENSES.txt', (await Promise.all([...folders].sort().map(noticeOf))).join('\n\n'));
