import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { onTestFinished } from 'vitest';
import { tempFolder } from './files.ts';

/** Has the real unzip unpack it, and sha256sum check it. Gives the files' texts by path, and null for an empty folder. */
export function unpack(zip: Buffer) {
  const root = tempFolder();
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [archive, cwd] = [join(root, 'archive.zip'), join(root, 'out')];
  writeFileSync(archive, zip);
  execFileSync('unzip', ['-q', archive, '-d', cwd], { env: { ...process.env, LC_ALL: 'C.UTF-8' }, stdio: 'pipe' });
  execFileSync('sha256sum', ['-c', '--strict', '--quiet', 'SHA256SUMS'], { cwd, stdio: 'pipe' });
  const entries = readdirSync(cwd, { recursive: true, withFileTypes: true }).flatMap((entry) => {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile())
      return entry.name === 'SHA256SUMS' && entry.parentPath === cwd
        ? []
        : [[relative(cwd, path), readFileSync(path, 'latin1')]];
    return readdirSync(path).length === 0 ? [[relative(cwd, path), null]] : [];
  });
  return Object.defineProperty(Object.fromEntries(entries), 'folder', { value: cwd });
}
