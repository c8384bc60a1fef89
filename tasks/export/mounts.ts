import { access, constants, mkdir, realpath, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Collection } from 'mongodb';
import { DropmeshError, hasCode, messageOf } from '../../shared/base/errors.ts';
import { syncParents } from '../../shared/disk/durable.ts';
import { isUnmounted } from '../../shared/disk/mounts.ts';
import type { Store } from '../../shared/store/store.ts';
import { ownCollection } from '../../shared/store/store.ts';
import type { Chosen } from '../../shared/tasks/choice.ts';

// An export folder that is missing, or is a bare mount point, is an outage. To write there would fill another disk.

/** By name and path, each folder that an export has used, and where its file system was mounted then. */
function usedFoldersOf(store: Store): Collection<{ _id: string; mountPoint: string }> {
  return ownCollection(store, 'exportFolders');
}

async function mountPointOf(path: string): Promise<string> {
  let folder = await realpath(path);
  const { dev } = await stat(folder);
  while (folder !== dirname(folder) && (await stat(dirname(folder))).dev === dev) folder = dirname(folder);
  return folder;
}

function unavailable({ name, entry }: Chosen<string>, why: string): DropmeshError {
  return new DropmeshError('folder_unavailable', `the folder ${name} (${entry}) ${why}`);
}

/** Throws unless the folder can be written, on its own file system. One that is not known is made, but not its parent. */
export async function checkFolder(store: Store, folder: Chosen<string>, wasThere: boolean): Promise<void> {
  const { name, entry: path } = folder;
  const _id = JSON.stringify([name, path]);
  const used = await usedFoldersOf(store).findOne({ _id });
  let mountPoint: string;
  try {
    if (!used && !wasThere) {
      await mkdir(path).catch((error) => hasCode(error, 'EEXIST') || Promise.reject(error));
      await syncParents(path);
    }
    await access(path, constants.W_OK);
    mountPoint = await mountPointOf(path);
  } catch (error) {
    throw unavailable(folder, `is away, or cannot be written: ${messageOf(error)}`);
  }
  if (used && isUnmounted(used.mountPoint, mountPoint)) {
    const cure = 'mount it again, or give the folder another name in --config';
    throw unavailable(folder, `is away: nothing is mounted at ${used.mountPoint}; ${cure}`);
  }
  if (used?.mountPoint !== mountPoint) await usedFoldersOf(store).replaceOne({ _id }, { mountPoint }, { upsert: true });
}
