import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import { type FileHandle, lstat, open, readdir, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { MiB } from '../../shared/base/limits.ts';
import type { Meter } from './progress.ts';
import type { Results } from './results.ts';

/** A local file, and the name that it is to be stored under. */
export interface LocalFile {
  path: string;
  filename: string;
  size: number;
}

export interface Sources {
  files: LocalFile[];
  /** By the names that they would have: the folders, and what cannot be sent. */
  folders: string[];
  skipped: string[];
}

function unsendable(reason: string): DropmeshError {
  return new DropmeshError('source_stuck', `not sent, as ${reason}`);
}

/** As with cp, a folder's own name is part of its files' names, unless it is given as `.` or `folder/.`. */
export function nameOf(path: string): string {
  return ['.', '..'].includes(basename(path)) ? '' : basename(path);
}

/** The regular files at or below the paths. A link is followed only if it is one of the paths itself. */
export async function findSources(roots: Omit<LocalFile, 'size'>[], results: Results): Promise<Sources> {
  const sources = new Map<string, LocalFile>();
  const [folders, skipped]: [string[], string[]] = [[], []];
  async function visit(path: string, filename: string, look: (path: string) => Promise<Stats>): Promise<void> {
    try {
      const entry = await look(path);
      if (entry.isDirectory()) {
        const folder = filename.replace(/[^/]$/, '$&/');
        folders.push(folder.slice(0, -1));
        for (const name of (await readdir(path)).sort()) await visit(join(path, name), folder + name, lstat);
        return;
      }
      if (!entry.isFile()) throw unsendable(entry.isSymbolicLink() ? 'it is a link' : 'it is not a regular file');
      const twin = sources.get(filename);
      if (twin && twin.path !== path) throw unsendable(`${twin.path} gets the name ${filename} too`);
      sources.set(filename, { path, filename, size: entry.size });
    } catch (error) {
      skipped.push(filename);
      const garbled = hasCode(error, 'ENOENT') && path.includes('\uFFFD');
      await results.failed({ filename: path }, garbled ? unsendable('its name is not UTF-8') : error);
    }
  }
  for (const { path, filename } of roots) await visit(path, filename, stat);
  return { files: [...sources.values()], folders, skipped };
}

/** A node needs a file's size first, and a retry needs its bytes again. The copy has no name, so none is left behind. */
export async function spoolStandardInput(): Promise<FileHandle> {
  const path = join(tmpdir(), `dropmesh-${randomUUID()}`);
  const handle = await open(path, 'wx+', 0o600);
  await rm(path);
  await writeFile(handle, process.stdin);
  return handle;
}

/** Fails at the end if the file is no longer as `before` found it, which keeps a mix of two states from being stored. */
export async function* readSteady(handle: FileHandle, before: Stats, meter: Meter): AsyncGenerator<Buffer> {
  let position = 0;
  for (;;) {
    // One byte more than is due shows a file that is longer than it says, as those in /proc are.
    const room = Buffer.allocUnsafe(Math.min(MiB / 4, before.size - position + 1));
    const { bytesRead } = await handle.read(room, 0, room.length, position);
    position += bytesRead;
    if (bytesRead === 0 || position > before.size) break;
    yield room.subarray(0, bytesRead);
    meter(position, bytesRead);
  }
  if (position !== before.size) throw changedMeanwhile();
  await checkSteady(handle, before);
}

export function changedMeanwhile(): DropmeshError {
  return new DropmeshError('source_changed', 'not stored, as it changed while it was being sent');
}

export async function checkSteady(handle: FileHandle, before: Stats): Promise<void> {
  const after = await handle.stat();
  if (after.size !== before.size || after.mtimeMs !== before.mtimeMs) throw changedMeanwhile();
}
