import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { realPathOf } from './safe-paths.ts';

/** Where the file system of a folder is mounted. */
export function mountPointOf(path: string): string {
  let folder = realPathOf(path);
  const { dev } = statSync(folder);
  while (folder !== dirname(folder) && statSync(dirname(folder)).dev === dev) folder = dirname(folder);
  return folder;
}

/** Whether a folder has come to be on the file system above the one that it was on. */
export function isUnmounted(earlier: string, present: string): boolean {
  return earlier !== present && earlier.startsWith(present);
}
