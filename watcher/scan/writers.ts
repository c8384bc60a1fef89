import { constants, lstatSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { hasCode } from '../../shared/base/errors.ts';

function entriesOf(path: string): string[] {
  try {
    return readdirSync(path);
  } catch {
    return [];
  }
}

// The kernel gives the machine's own namespaces these fixed numbers.
const hostNamespaces = { pid: 'pid:[4026531836]', user: 'user:[4026531837]' };

/** Only Linux shows open files, and only root outside any container sees everyone's. */
export function seesAllWriters(): boolean {
  if (process.platform !== 'linux' || process.getuid?.() !== 0) return false;
  const kinds = entriesOf('/proc/self/ns');
  return Object.entries(hostNamespaces).every(
    ([kind, host]) => !kinds.includes(kind) || readlinkSync(`/proc/self/ns/${kind}`) === host,
  );
}

/**
 * The inodes of those of the files that some visible process has open for writing. Names only preselect, since a
 * process in a container knows the file under another path; a stat of every handle could hang on a dead mount.
 */
export function inodesBeingWritten(paths: string[]): Set<number> {
  const inodes = new Set<number>();
  if (process.platform !== 'linux' || paths.length === 0) return inodes;
  const names = new Set(paths.map((path) => basename(path)));
  for (const pid of entriesOf('/proc').filter((name) => /^\d+$/.test(name) && Number(name) !== process.pid)) {
    for (const fd of entriesOf(`/proc/${pid}/fd`)) {
      const link = `/proc/${pid}/fd/${fd}`;
      try {
        // The link's own permissions show the mode in which the file was opened.
        if (names.has(basename(readlinkSync(link))) && lstatSync(link).mode & constants.S_IWUSR)
          inodes.add(statSync(link).ino);
      } catch (error) {
        // A process hides all of its handles or none. Any other failure is a handle that was closed meanwhile.
        if (hasCode(error, 'EACCES')) break;
      }
    }
  }
  return inodes;
}
