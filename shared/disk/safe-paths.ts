import { hash } from 'node:crypto';
import { createReadStream, lstatSync, realpathSync, renameSync, type Stats } from 'node:fs';
import { lstat, mkdir } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { DropmeshError, type ErrorCode, hasCode } from '../base/errors.ts';
import { GroupCommit } from '../base/group-commit.ts';
import { limits, MiB } from '../base/limits.ts';
import { asideName, escapeForWindows } from './portable-names.ts';

// How stored files are written into a local folder: no name leaves it, no link is followed, and a file is a draft until it is whole.

/** Without links. Windows's own call for this fails on some shares and RAM disks, so there Node looks at each part. */
export function realPathOf(path: string): string {
  return process.platform === 'win32' ? realpathSync(path) : realpathSync.native(path);
}

export function isWithin(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}

export function partsOf(name: string): string[] {
  return name.split('/').filter((part) => part !== '' && part !== '.');
}

/** Why a name cannot be a path below a folder, if so. One that `isEscaped` later need not suit Windows yet. */
export function faultOf(name: string, isEscaped = false): string | undefined {
  const parts = partsOf(name);
  if (name.startsWith('/')) return 'it is an absolute path';
  if (parts.includes('..')) return 'it has a ".." in it';
  if (/(^|\/)\.?$/.test(name)) return 'it names a folder';
  if (parts.some((part) => Buffer.byteLength(part) > limits.pathPartBytes))
    return `a part of it is longer than ${limits.pathPartBytes} bytes`;
  if (parts.some((part) => /^\.dropmesh-[0-9a-f]{32}\.part$/i.test(part)))
    return 'it is the name of an unfinished download';
  if (process.platform === 'win32' && !isEscaped && parts.some((part) => escapeForWindows(part) !== part))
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

/** Whether there is such an entry, and no link on the way to it. */
export function isAt(root: string, below: string, kind: 'file' | 'folder'): boolean {
  let path = root;
  for (const [i, part] of below.split('/').entries()) {
    if (i > 0 && !entryNow(path)?.isDirectory()) return false;
    path = join(path, part);
  }
  return Boolean(kind === 'file' ? entryNow(path)?.isFile() : entryNow(path)?.isDirectory());
}

/** For a name that has gone from a file to a folder, or back: renames the `older`, if it is there, and gives its new path. */
export function setAside(root: string, below: string, older: 'file' | 'folder'): string | undefined {
  if (!isAt(root, below, older)) return undefined;
  const path = join(root, below);
  let aside = path;
  while (entryNow(aside)) aside = join(dirname(path), asideName(basename(aside), older));
  renameSync(path, aside);
  return aside;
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
