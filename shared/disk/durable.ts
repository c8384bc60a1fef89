import { constants, fstatSync, renameSync, type Stats } from 'node:fs';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { hasCode } from '../base/errors.ts';
import { GroupCommit } from '../base/group-commit.ts';
import { limits } from '../base/limits.ts';
import { draftPathOf, entryAt, entryNow, inTheWay } from './safe-paths.ts';
import { whenFree } from './sharing.ts';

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

const zeros = Buffer.alloc(limits.holeBytes);

/** A file that is being written, under a name of its own until it is whole and checked. `get` and export share it. */
export class Draft {
  readonly path: string;
  readonly inode: number;
  /** How many bytes an earlier attempt left in it. */
  readonly size: number;
  readonly #target: string;
  readonly #handle: FileHandle;
  /** Where the last write has ended, if that was in a hole. */
  #holeEnd: number | undefined;

  private constructor(path: string, target: string, handle: FileHandle, { ino, size }: Stats) {
    this.path = path;
    this.#target = target;
    this.inode = ino;
    this.size = size;
    this.#handle = handle;
  }

  /** For the file `id` at `target`: opens the draft that is there if it has at most `maxBytes`, and else a new one. */
  static async open(id: string, target: string, maxBytes: number): Promise<Draft> {
    const path = draftPathOf(id, target);
    const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW;
    const handle = await open(path, flags | constants.O_EXCL).catch(async (error) => {
      if (!hasCode(error, 'EEXIST')) throw error;
      const old = await entryAt(path);
      // Writing through a link of either kind would change another file.
      if (old && (!old.isFile() || old.nlink > 1 || old.size > maxBytes || !(old.mode & 0o200))) await rm(path);
      return open(path, flags);
    });
    const draft = new Draft(path, target, handle, fstatSync(handle.fd));
    // From the start, or the new bytes of a private file could be read meanwhile.
    await draft.#inherit(false);
    return draft;
  }

  /** Takes the group and the mode of the file that it is to replace, and when it is `whole` also the owner. */
  async #inherit(whole: boolean): Promise<void> {
    const old = process.platform === 'win32' ? undefined : entryNow(this.#target);
    if (!old?.isFile()) return;
    // Only root may give a file away, and some file systems have no owners or modes.
    const ifAllowed = (change: Promise<void>): Promise<unknown> =>
      change.catch((error) => hasCode(error, 'EPERM', 'EINVAL', 'ENOTSUP', 'ENOSYS') || Promise.reject(error));
    await ifAllowed(this.#handle.chown(-1, old.gid));
    await ifAllowed(this.#handle.chmod((old.mode & 0o777) | (whole ? 0 : 0o600)));
    if (whole) await ifAllowed(this.#handle.chown(old.uid, -1));
  }

  async #put(bytes: Buffer, position: number): Promise<void> {
    for (let at = 0; at < bytes.length; )
      at += (await this.#handle.write(bytes, at, bytes.length - at, position + at)).bytesWritten;
  }

  /** Leaves out the zeros, but not where an earlier attempt may have left other bytes. */
  async write(bytes: Buffer, position: number): Promise<void> {
    let start = 0;
    for (let at = 0, end = 0; at < bytes.length; at = end) {
      end = Math.min(at + zeros.length - ((position + at) % zeros.length), bytes.length);
      if (position + at < this.size || zeros.compare(bytes, at, end, 0, end - at) !== 0) continue;
      await this.#put(bytes.subarray(start, at), position + start);
      start = end;
    }
    await this.#put(bytes.subarray(start), position + start);
    if (bytes.length > 0) this.#holeEnd = start === bytes.length ? position + start : undefined;
  }

  /** Without `whole`, more bytes will follow. */
  async sync(mtimeMs?: number, whole = true): Promise<void> {
    // A byte gives the file its length. Setting that could cut off what another writer of this draft has put behind it.
    if (this.#holeEnd) await this.#put(zeros.subarray(0, 1), this.#holeEnd - 1);
    // Two microseconds on, or rounding could land in the millisecond before. As text, it may be before 1970.
    if (mtimeMs !== undefined) await this.#handle.utimes(new Date(), String((mtimeMs + 0.002) / 1000));
    if (whole) await this.#inherit(true);
    await this.#handle.sync();
  }

  close(): Promise<void> {
    return this.#handle.close();
  }

  remove(): Promise<void> {
    return rm(this.path, { force: true });
  }

  /** Gives a synced draft its name, below `top`, durably. Nothing comes between `before`, the rename and `after`. */
  async publish(top: string, before?: () => void, after?: () => void): Promise<void> {
    await whenFree(() => {
      before?.();
      if (entryNow(this.path)?.ino !== this.inode)
        throw inTheWay(this.#target, 'is being written by another process', 'busy');
      renameSync(this.path, this.#target);
      after?.();
    });
    await syncParents(this.#target, top);
  }
}
