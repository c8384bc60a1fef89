import {
  closeSync,
  existsSync,
  fsyncSync,
  lstatSync,
  mkdirSync,
  openSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { DropmeshError, hasCode, messageOf } from '../shared/errors.ts';
import { FolderLock } from '../shared/folder-lock.ts';
import { limits } from '../shared/limits.ts';

export const homeName = '.dropmesh';

export function isDiskFull(error: unknown): boolean {
  return hasCode(error, 'ENOSPC', 'EDQUOT');
}

/** Makes a rename or an unlink durable. Windows cannot open a folder, and needs no such call. */
export function syncFolder(path: string): void {
  if (process.platform === 'win32') return;
  const fd = openSync(path, 'r');
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** The watcher's own folder inside the drop folder: its lock, its state, the held originals and a reserve of space. */
export class Home {
  readonly root: string;
  readonly path: string;
  readonly heldPath: string;
  readonly #label: string;
  #lock: FolderLock | undefined;

  constructor(folder: string, producer: string) {
    try {
      mkdirSync(folder, { recursive: true });
      this.root = realpathSync.native(folder);
    } catch (error) {
      throw new DropmeshError('cannot_start', `cannot use ${folder} as the drop folder: ${messageOf(error)}`);
    }
    this.path = join(this.root, homeName);
    this.heldPath = join(this.path, 'held');
    this.#label = `watcher ${producer}`;
  }

  /** On a disk too full even for that, the watcher runs without a home, and calls this again later. */
  async establish(): Promise<void> {
    try {
      if (!this.#lock) {
        const link = [this.path, this.heldPath].find((path) =>
          lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink(),
        );
        if (link) throw new DropmeshError('cannot_start', `${link} is a link, which is never followed`);
        mkdirSync(this.heldPath, { recursive: true, mode: 0o700 });
        this.#lock = await FolderLock.take(this.path, this.#label);
      }
      if (this.usable && !existsSync(this.#reserve))
        writeFileSync(this.#reserve, Buffer.alloc(limits.reserveFileBytes, 1));
    } catch (error) {
      if (error instanceof DropmeshError) throw error;
      if (!isDiskFull(error)) throw new DropmeshError('cannot_start', `cannot use ${this.path}: ${messageOf(error)}`);
      this.spendReserve();
    }
  }

  get #reserve(): string {
    return join(this.path, 'reserve');
  }

  spendReserve(): void {
    rmSync(this.#reserve, { force: true });
  }

  /** Whether state can be saved here. */
  get usable(): boolean {
    return this.#lock?.held ?? false;
  }

  /** Why nothing in the folder may be touched at present, if so. */
  get fault(): string | undefined {
    if (!this.#lock || this.#lock.held) return undefined;
    if (existsSync(this.path)) return `another watcher has taken over ${this.root}; restart this one if that is gone`;
    return `${this.path} has vanished, as when a share is unmounted; mount it again, or restart the watcher`;
  }

  close(): void {
    this.#lock?.release();
  }
}
