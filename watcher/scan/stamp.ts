import { lstatSync, type Stats } from 'node:fs';
import * as v from 'valibot';
import { hasCode } from '../../shared/base/errors.ts';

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

export function isUnchanged(a: Stamp, b: Stamp | undefined): boolean {
  return looksAlike(a, b) && a.ctimeMs === b.ctimeMs;
}
