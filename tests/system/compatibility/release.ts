import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** The commits that were released. Each must work in one mesh with today's code. */
export const releases = ['a381db7'];

/** Builds a commit from the git history, with the libraries of its own lockfile, and gives the path of its program. */
export function buildRelease(commit) {
  const folder = join(process.env.TEST_SERVERS_CACHE ?? tmpdir(), `dropmesh-release-${commit}`);
  if (!existsSync(folder)) {
    const draft = mkdtempSync(`${folder}-`);
    try {
      execFileSync('tar', ['-x', '-C', draft], {
        input: execFileSync('git', ['archive', commit], { maxBuffer: 2 ** 28 }),
      });
      execFileSync('npm', ['ci', '--no-audit', '--no-fund'], { cwd: draft });
      renameSync(draft, folder);
    } catch (error) {
      // Another test file built it at the same time, and was first.
      if (error.code !== 'ENOTEMPTY') throw error;
    } finally {
      rmSync(draft, { recursive: true, force: true });
    }
  }
  return join(folder, 'dist/dropmesh.js');
}
