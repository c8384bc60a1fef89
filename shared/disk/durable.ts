import { constants, fstatSync, renameSync, type Stats } from 'node:fs';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { hasCode } from '../base/errors.ts';
import { GroupCommit } from '../base/group-commit.ts';
import { entryAt, entryNow, inTheWay } from './safe-paths.ts';

// Whoever reads "saved" or "done" may delete the mesh's copy next, so a file's bytes and its name are on disk by then.

async function sync(path: string): Promise<void> {
  const handle = await open(path);
  await handle.sync().finally(() => handle.close());
}

const folderSyncs = new GroupCommit<null, void>();

/** Makes the renames, unlinks and new entries in a folder durable. Callers that wait for one folder share a sync. */
export async function syncFolder(path: string): Promise<void> {
  // Windows cannot open a folder, and some shares cannot sync one. Their servers answer only once a change is stored.
  if (process.platform === 'win32') return;
  await folderSyncs
    .join(path, null, () => sync(path))
    .catch((error) => hasCode(error, 'EINVAL', 'ENOTSUP', 'ENOSYS') || Promise.reject(error));
}

/** Syncs each folder above `path`, up to `top` or else to the root. Any of them may be new. */
export async function syncParents(path: string, top?: string): Promise<void> {
  const end = top && resolve(top);
  for (let folder = resolve(path); folder !== end && folder !== dirname(folder); ) {
    folder = dirname(folder);
    // One that we may not read is not one that we made, and neither is one on a read-only file system.
    await syncFolder(folder).catch((error) => hasCode(error, 'EACCES', 'EPERM', 'EROFS') || Promise.reject(error));
  }
}

/** For a file that is found in place. Whoever wrote it may not have got as far as syncing it. */
export async function syncExisting(path: string, top: string): Promise<void> {
  if (process.platform !== 'win32')
    await sync(path).catch((error) => hasCode(error, 'EINVAL', 'EROFS') || Promise.reject(error));
  await syncParents(path, top);
}

/** A file that is being written, under a name of its own until it is whole and checked. */
export class Draft {
  readonly path: string;
  readonly inode: number;
  /** How many bytes an earlier attempt left in it. */
  readonly size: number;
  readonly #handle: FileHandle;

  private constructor(path: string, handle: FileHandle, { ino, size }: Stats) {
    this.path = path;
    this.inode = ino;
    this.size = size;
    this.#handle = handle;
  }

  /** Opens the draft that is there if it has at most `maxBytes`, and else a new one. */
  static async open(path: string, maxBytes: number): Promise<Draft> {
    const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW;
    const handle = await open(path, flags | constants.O_EXCL).catch(async (error) => {
      if (!hasCode(error, 'EEXIST')) throw error;
      const old = await entryAt(path);
      // Writing through a link of either kind would change another file.
      if (old && (!old.isFile() || old.nlink > 1 || old.size > maxBytes)) await rm(path);
      return open(path, flags);
    });
    return new Draft(path, handle, fstatSync(handle.fd));
  }

  async write(bytes: Buffer, position: number): Promise<void> {
    for (let at = 0; at < bytes.length; )
      at += (await this.#handle.write(bytes, at, bytes.length - at, position + at)).bytesWritten;
  }

  async sync(mtimeMs?: number): Promise<void> {
    // Two microseconds on, or rounding could land in the millisecond before. As text, it may be before 1970.
    if (mtimeMs !== undefined) await this.#handle.utimes(new Date(), String((mtimeMs + 0.002) / 1000));
    await this.#handle.sync();
  }

  close(): Promise<void> {
    return this.#handle.close();
  }

  remove(): Promise<void> {
    return rm(this.path, { force: true });
  }

  /** Gives a synced draft its name, below `top`. The rename is made before the call returns, and then made durable. */
  publish(path: string, top: string): Promise<void> {
    if (entryNow(this.path)?.ino !== this.inode) throw inTheWay(path, 'is being written by another process', 'busy');
    renameSync(this.path, path);
    return syncParents(path, top);
  }
}
