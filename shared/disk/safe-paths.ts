import { hash } from 'node:crypto';
import { createReadStream, lstatSync, type Stats } from 'node:fs';
import { lstat, mkdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { DropmeshError, type ErrorCode, hasCode } from '../base/errors.ts';
import { GroupCommit } from '../base/group-commit.ts';
import { limits, MiB } from '../base/limits.ts';

// How stored files are written into a local folder: no name leaves it, no link is followed, and a file is a draft until it is whole.

// Windows reads these as a separator, a drive, a stream or a device, or drops them.
const specialOnWindows = /[\\:*?"<>|]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)/i;

export function partsOf(name: string): string[] {
  return name.split('/').filter((part) => part !== '' && part !== '.');
}

/** Why a name cannot be a path below a folder, if so. */
export function faultOf(name: string): string | undefined {
  const parts = partsOf(name);
  if (name.startsWith('/')) return 'it is an absolute path';
  if (parts.includes('..')) return 'it has a ".." in it';
  if (/(^|\/)\.?$/.test(name)) return 'it names a folder';
  if (parts.some((part) => Buffer.byteLength(part) > limits.pathPartBytes))
    return `a part of it is longer than ${limits.pathPartBytes} bytes`;
  if (parts.some((part) => /^\.dropmesh-[0-9a-f]{32}\.part$/i.test(part)))
    return 'it is the name of an unfinished download';
  if (process.platform === 'win32' && parts.some((part) => specialOnWindows.test(part)))
    return 'Windows does not allow it';
  return undefined;
}

/** Beside the final path, so that a rename finishes it, and the same in every run, so that a later one resumes it. */
export function draftPathOf(id: string, path: string): string {
  return join(dirname(path), `.dropmesh-${hash('sha256', id + basename(path)).slice(0, 32)}.part`);
}

export function entryAt(path: string): Promise<Stats | undefined> {
  return lstat(path).catch((error) => (hasCode(error, 'ENOENT') ? undefined : Promise.reject(error)));
}

/** For a look just before a rename, with nothing awaited in between. */
export function entryNow(path: string): Stats | undefined {
  return lstatSync(path, { throwIfNoEntry: false });
}

export function chunksAt(path: string): AsyncIterable<Buffer> {
  return createReadStream(path, { highWaterMark: MiB });
}

export function inTheWay(path: string, reason: string, code: ErrorCode = 'conflict'): DropmeshError {
  return new DropmeshError(code, `not saved, as ${path} ${reason}`);
}

export function kindOf(entry: Stats): string {
  if (entry.isSymbolicLink()) return 'is a link, which is never followed';
  if (entry.isDirectory()) return 'is a folder';
  return entry.isFile() ? 'is a file, not a folder' : 'is a device or a pipe';
}

const folderChecks = new GroupCommit<null, void>();

async function makeFolder(folder: string): Promise<void> {
  const entry = await entryAt(folder);
  if (!entry) await mkdir(folder).catch((error) => hasCode(error, 'EEXIST') || Promise.reject(error));
  else if (!entry.isDirectory()) throw inTheWay(folder, kindOf(entry));
}

/** Makes the folders of `below`, a path with `/` that cannot leave the root. The root itself is never made anew. */
export async function makeFolders(root: string, below: string): Promise<void> {
  let folder = root;
  for (const part of below.split('/').slice(0, -1)) {
    folder = join(folder, part);
    await folderChecks.join(folder, null, () => makeFolder(folder));
  }
}
