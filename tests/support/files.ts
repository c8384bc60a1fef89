import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, realpathSync, renameSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

export function tempFolder() {
  return mkdtempSync(join(realpathSync(tmpdir()), 'dropmesh-test-'));
}

export function sha256(bytes) {
  return createHash('sha256').update(bytes).digest('hex');
}

/** Puts a finished file into a drop folder, by a rename from beside that folder. */
export function dropFile(folder, filename, bytes, options?) {
  const [draft, path] = [`${folder}.draft`, join(folder, filename)];
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(draft, bytes, options);
  renameSync(draft, path);
  return path;
}

/** The names of all that is not a folder, outside .dropmesh. */
export function sourcesIn(folder, prefix = '') {
  return readdirSync(join(folder, prefix), { withFileTypes: true })
    .filter((entry) => prefix + entry.name !== '.dropmesh')
    .flatMap((entry) => (entry.isDirectory() ? sourcesIn(folder, `${prefix}${entry.name}/`) : [prefix + entry.name]))
    .sort();
}

export function heldIn(folder) {
  return readdirSync(join(folder, '.dropmesh/held')).map((name) => join(folder, '.dropmesh/held', name));
}
