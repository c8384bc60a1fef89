import { closeSync, constants, lstatSync, openSync, readdirSync, readlinkSync, statSync } from 'node:fs';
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

const isWindows = process.platform === 'win32';

/** Windows cannot tell a writer from a reader. */
export const inUseReason = isWindows ? 'open in another program' : 'open for writing';

/** On Windows it may be a virus scanner, which is soon done. */
export const isUseBrief = isWindows;

/** Windows shows every open file. Linux shows everyone's only to root outside any container, and other systems none. */
export function seesAllWriters(): boolean {
  if (isWindows) return true;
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
function inodesBeingWritten(paths: string[]): Set<number> {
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

/** libuv's flag for an open that shares the file with nobody. Node has no name for it. */
const exclusively = 0x10000000;

function isOpenElsewhere(path: string): boolean {
  try {
    closeSync(openSync(path, constants.O_RDONLY | exclusively));
    return false;
  } catch (error) {
    // Reading it will tell of any other failure.
    return hasCode(error, 'EBUSY');
  }
}

/** Those of the sources that another program may still write to. */
export function inUse<T>(sources: T[], pathOf: (source: T) => string, inodeOf: (source: T) => number): Set<T> {
  if (isWindows) return new Set(sources.filter((source) => isOpenElsewhere(pathOf(source))));
  const written = inodesBeingWritten(sources.map(pathOf));
  return new Set(sources.filter((source) => written.has(inodeOf(source))));
}
