import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

/** From the top. Where a layer has subfolders, one stands for them. */
const layers = [
  ['cli', 'cli/commands'],
  ['library', 'client', 'web', 'web/files'],
  ['node'],
  ['functions/files', 'tasks/scrub'],
  ['watcher', 'watcher/scan', 'indexer'],
  ['shared/status'],
  ['shared/access', 'shared/outbox', 'shared/events', 'shared/search', 'shared/tasks', 'shared/runs'],
  ['shared/files'],
  ['shared/replication'],
  ['shared/mesh'],
  ['shared/store'],
  ['shared/blobs'],
  ['shared/http/client', 'shared/http/server'],
  ['shared/metrics'],
  ['shared/protocol', 'shared/protocol/routes'],
  ['shared/disk'],
  ['shared/base'],
];

/** Those of the imports, each as `[folder, file]`, that the linter lets pass. */
function allowed(imports) {
  const root = mkdtempSync(join(tmpdir(), 'layout-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  cpSync('biome.json', join(root, 'biome.json'));
  const paths = imports.map(([folder, file], i) => {
    const path = join(folder, `case${i}.ts`);
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), `export { x } from '${relative(folder, file).replace(/^(?!\.)/, './')}';\n`);
    return path;
  });
  const args = ['lint', '--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
  const { stdout } = spawnSync(join(process.cwd(), 'node_modules/.bin/biome'), args, { cwd: root, encoding: 'utf8' });
  const refusals = stdout.split('\n').filter((line) => line.includes('noRestrictedImports'));
  return imports.filter((_, i) => !refusals.some((line) => line.includes(paths[i])));
}

test('the linter refuses each import from a higher layer', () => {
  const upward = layers.flatMap((layer, i) =>
    layer.flatMap((folder) => layers.slice(0, i).flatMap((higher) => higher.map((other) => [folder, `${other}/x.ts`]))),
  );
  const downward = layers.flat().map((folder) => [folder, 'shared/base/x.ts']);
  expect(allowed([...upward, ...downward])).toEqual(downward);
});

test("the linter keeps the store's documents inside it, and each function to itself", () => {
  const secrets = layers
    .flat()
    .flatMap((folder) => ['collections', 'documents'].map((name) => [folder, `shared/store/${name}.ts`]));
  const sideways = [
    ['functions/files', 'functions/ingest/x.ts'],
    ['tasks/scrub', 'functions/files/x.ts'],
  ];
  expect(allowed([...secrets, ...sideways]).map(([folder]) => folder)).toEqual(['shared/store', 'shared/store']);
});

test('each folder of shared/ has its layer', () => {
  const placed = layers.flat().flatMap((folder) => /^shared\/([^/]+)/.exec(folder)?.[1] ?? []);
  expect(new Set(readdirSync('shared'))).toEqual(new Set(placed));
});
