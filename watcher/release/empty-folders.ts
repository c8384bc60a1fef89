import { rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { hasCode, messageOf } from '../../shared/base/errors.ts';
import type { Context } from '../context.ts';
import { isReachedWithoutLinks } from '../scan/source.ts';

/** Removes the folders that the last scan found to hold nothing but folders, all unchanged for --remove-empty-folders. */
export function removeEmptyFolders({ options, inventory, state, stateFolder, log }: Context): void {
  const { emptyFoldersMs, markers, producer } = options;
  if (emptyFoldersMs === undefined || stateFolder.fault) return;
  const isOld = (name: string): boolean =>
    Date.now() - (inventory.emptyFolders.get(name) ?? Infinity) >= emptyFoldersMs - 1;
  // The subfolders come first.
  for (const name of [...inventory.emptyFolders.keys()].filter(isOld)) {
    const run = markers?.runOf(`${name}/`);
    // A run's list has its empty folders, so they stay until all of the run has left, and its list is stored.
    if (run !== undefined && (!isOld(run) || state.runs.membersOf({ producer, name: run }).length > 0)) continue;
    const path = join(stateFolder.root, name);
    try {
      // It fails if a file has come since.
      if (isReachedWithoutLinks(path)) rmdirSync(path);
      inventory.folders.delete(path);
      log.info({ folder: name }, 'removed an empty folder');
    } catch (error) {
      if (!hasCode(error, 'ENOTEMPTY', 'EEXIST', 'ENOENT'))
        log.debug({ folder: name }, `it stays: ${messageOf(error)}`);
    }
  }
}
