import { closeSync, constants, fstatSync, lstatSync, openSync, readSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';
import * as v from 'valibot';
import { DropmeshError, hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits, MiB } from '../../shared/base/limits.ts';
import { realPathOf } from '../../shared/disk/safe-paths.ts';

/** How a file looks from outside. */
export const Stamp = v.object({ ino: v.number(), size: v.number(), mtimeMs: v.number(), ctimeMs: v.number() });
export type Stamp = v.InferOutput<typeof Stamp>;

export function stampOf({ ino, size, mtimeMs, ctimeMs }: Stats): Stamp {
  return { ino, size, mtimeMs, ctimeMs };
}

/** Undefined unless a regular file is there. */
export function stampAt(path: string): Stamp | undefined {
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats?.isFile() ? stampOf(stats) : undefined;
  } catch (error) {
    if (hasCode(error, 'ENOTDIR')) return undefined;
    throw error;
  }
}

/** Ignores ctime, which a rename, a chmod or another hard link changes too. Only a hash can then tell. */
export function looksAlike(a: Stamp, b: Stamp | undefined): b is Stamp {
  return a.ino === b?.ino && a.size === b.size && a.mtimeMs === b.mtimeMs;
}

/** By inode: the ctimes that a file has gone through only because the watcher has moved or removed one of its hard links. */
const ownChanges = new Map<number, Set<number>>();

export function isUnchanged(a: Stamp, b: Stamp | undefined): boolean {
  if (!looksAlike(a, b)) return false;
  return a.ctimeMs === b.ctimeMs || [a, b].every(({ ino, ctimeMs }) => ownChanges.get(ino)?.has(ctimeMs));
}

// If a link or a FIFO has just taken the file's place, these flags keep the open harmless.
const reading = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** Renames or unlinks a source, in such a way that its other hard links do not count as changed. */
export function changeLink(path: string, change: () => void): void {
  const { ino, nlink, ctimeMs } = lstatSync(path);
  if (nlink < 2) {
    change();
    return;
  }
  const fd = openSync(path, reading);
  try {
    change();
    const known = ownChanges.get(ino);
    ownChanges.delete(ino);
    ownChanges.set(ino, (known?.has(ctimeMs) ? known : new Set([ctimeMs])).add(fstatSync(fd).ctimeMs));
    if (ownChanges.size > limits.linkedFiles) ownChanges.delete(ownChanges.keys().next().value as number);
  } finally {
    closeSync(fd);
  }
}

// The watcher's file calls are synchronous: through the thread pool, those for a small file cost five times as much.

export function sourceChanged(): DropmeshError {
  return new DropmeshError('source_changed', 'the source changed');
}

/**
 * Whether the path still leads through real folders only, and so stays inside the drop folder. Files that are handled
 * in one go share `checked`, since the check costs more than reading a small file.
 */
export function isReachedWithoutLinks(path: string, checked?: Set<string>): boolean {
  const folder = dirname(path);
  if (checked?.has(folder)) return true;
  if (realPathOf(folder) !== folder) return false;
  checked?.add(folder);
  return true;
}

function readFailure(error: unknown): DropmeshError {
  if (error instanceof DropmeshError) return error;
  if (hasCode(error, 'ENOENT', 'ENOTDIR', 'ELOOP')) return sourceChanged();
  return new DropmeshError('source_stuck', `cannot be read: ${messageOf(error)}`);
}

/** An open source. It hands out only bytes that were read while the file had the expected stamp. */
export class SourceReader {
  readonly #fd: number;
  readonly #stamp: Stamp;

  constructor(path: string, stamp: Stamp, checked?: Set<string>) {
    this.#stamp = stamp;
    try {
      if (!isReachedWithoutLinks(path, checked)) throw sourceChanged();
      this.#fd = openSync(path, reading);
    } catch (error) {
      throw readFailure(error);
    }
    if (this.#intact()) return;
    this.close();
    throw sourceChanged();
  }

  #intact(): boolean {
    const stats = fstatSync(this.#fd);
    return stats.isFile() && isUnchanged(this.#stamp, stampOf(stats));
  }

  read(index: number, fragmentSize: number): Buffer {
    const start = (index - 1) * fragmentSize;
    const bytes = Buffer.allocUnsafe(Math.min(fragmentSize, this.#stamp.size - start));
    try {
      for (let filled = 0; filled < bytes.length; ) {
        const count = readSync(this.#fd, bytes, filled, bytes.length - filled, start + filled);
        if (count === 0) throw sourceChanged();
        filled += count;
      }
      if (this.#intact()) return bytes;
      throw sourceChanged();
    } catch (error) {
      throw readFailure(error);
    }
  }

  close(): void {
    closeSync(this.#fd);
  }
}

/** All of a source's bytes, a piece at a time. */
export function* piecesOf(path: string, stamp: Stamp): Generator<Buffer> {
  const reader = new SourceReader(path, stamp);
  try {
    for (let index = 1; index <= Math.ceil(stamp.size / MiB); index++) yield reader.read(index, MiB);
  } finally {
    reader.close();
  }
}
