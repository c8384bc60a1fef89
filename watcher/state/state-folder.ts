import { existsSync, lstatSync, mkdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DropmeshError, hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { FolderLock } from '../../shared/disk/folder-lock.ts';

export const stateFolderName = '.dropmesh';

export function isDiskFull(error: unknown): boolean {
  return hasCode(error, 'ENOSPC', 'EDQUOT');
}

/** A mistyped name would create an empty folder, which is then reported as safe while the real one goes unwatched. */
function checkNewFolder(folder: string): void {
  const faults: [RegExp, string][] = [
    [/\p{Cc}|\p{Cf}/u, 'has an invisible character in it'],
    [/^\s|\s$/, 'starts or ends with a space'],
    [/^["']|["']$/, 'has quotes as a part of its name'],
    [/^~|^\$|^%\w+%/, 'starts with a ~ or a variable that no shell has replaced'],
  ];
  const fault = faults.find(([pattern]) => pattern.test(folder))?.[1];
  if (fault && !existsSync(folder))
    throw new DropmeshError('bad_request', `the folder ${JSON.stringify(folder)} does not exist, and ${fault}`);
}

/** Makes the folder if it is missing, and gives its real path. */
export function makeFolder(folder: string, purpose: string): string {
  checkNewFolder(folder);
  try {
    mkdirSync(folder, { recursive: true });
    return realpathSync.native(folder);
  } catch (error) {
    throw new DropmeshError('cannot_start', `cannot use ${folder} as ${purpose}: ${messageOf(error)}`);
  }
}

/** The watcher's own folder inside the drop folder: its lock, its state, the held originals and a reserve of space. */
export class StateFolder {
  readonly root: string;
  readonly path: string;
  readonly heldPath: string;
  readonly #label: string;
  #lock: FolderLock | undefined;

  constructor(folder: string, producer: string) {
    this.root = makeFolder(folder, 'the drop folder');
    this.path = join(this.root, stateFolderName);
    this.heldPath = join(this.path, 'held');
    this.#label = `watcher ${producer}`;
  }

  /** Makes and locks the folder. If the disk is too full for that, the watcher runs without it, and calls this again later. */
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
