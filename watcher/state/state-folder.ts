import { accessSync, constants, existsSync, lstatSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { DropmeshError, hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { FolderLock } from '../../shared/disk/folder-lock.ts';
import { isWithin, realPathOf } from '../../shared/disk/safe-paths.ts';
import { SourceMount } from './source-mount.ts';

export const stateFolderName = '.dropmesh';

export function isDiskFull(error: unknown): boolean {
  return hasCode(error, 'ENOSPC', 'EDQUOT');
}

/** A mistyped name would create an empty folder, which is then reported as safe while the real one goes unwatched. */
export function checkFolderName(folder: string, base = '.'): void {
  const faults: [RegExp, string][] = [
    [/^[a-z]:.*[\b\f\n\r\t]/is, 'has an escape such as \\t in it; in JSON, write each \\ as \\\\'],
    [/\p{Cc}|\p{Cf}/u, 'has an invisible character in it'],
    [/^\s|\s$/, 'starts or ends with a space'],
    [/^["']|["']$/, 'has quotes as a part of its name'],
    [/^~|^\$|^%\w+%/, 'starts with a ~ or a variable that no shell has replaced'],
  ];
  // In JSON, \\server\share loses one of its first backslashes.
  if (process.platform === 'win32') faults.push([/^\\[^\\]/, 'has neither a drive nor two backslashes at its start']);
  const fault = faults.find(([pattern]) => pattern.test(folder))?.[1];
  if (fault && !existsSync(resolve(base, folder)))
    throw new DropmeshError('bad_request', `the folder ${JSON.stringify(folder)} does not exist, and ${fault}`);
}

/** Gives the folder's real path, and makes it if it is missing and `mayMake`. */
export function makeFolder(folder: string, purpose: string, mayMake = true): string {
  checkFolderName(folder);
  try {
    // Windows refuses to make the root of a drive or a share, although it is there.
    if (mayMake && !existsSync(folder)) mkdirSync(folder, { recursive: true });
    return realPathOf(`${folder}/.`);
  } catch (error) {
    throw new DropmeshError('cannot_start', `cannot use ${folder} as ${purpose}: ${messageOf(error)}`);
  }
}

/** The watcher's own folder, by default inside the drop folder: its lock, its state, the held originals and a reserve of space. */
export class StateFolder {
  readonly root: string;
  readonly path: string;
  readonly heldPath: string;
  readonly #label: string;
  #lock: FolderLock | undefined;

  #source: SourceMount | undefined;
  readonly #isApart: boolean;

  constructor(folder: string, producer: string, stateDir?: string) {
    this.root = makeFolder(folder, 'the drop folder', !stateDir);
    this.path = stateDir ? makeFolder(stateDir, 'the state folder') : join(this.root, stateFolderName);
    this.#isApart = stateDir !== undefined;
    if (stateDir && (isWithin(this.path, this.root) || isWithin(this.root, this.path)))
      throw new DropmeshError('bad_request', '--state-dir and the drop folder must be apart');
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
        // On a read-only file system, a recursive mkdir reports ENOENT.
        if (!this.#isApart && !existsSync(this.path)) accessSync(this.root, constants.W_OK);
        mkdirSync(this.heldPath, { recursive: true, mode: 0o700 });
        this.#lock = await FolderLock.take(this.path, this.#label);
      }
      if (this.#isApart) this.#source ??= new SourceMount(this.root, this.path);
      if (this.usable && !existsSync(this.#reserve))
        writeFileSync(this.#reserve, Buffer.alloc(limits.reserveFileBytes, 1));
    } catch (error) {
      if (error instanceof DropmeshError) throw error;
      const cure =
        !this.#isApart && hasCode(error, 'EROFS', 'EACCES', 'EPERM')
          ? '; for a read-only folder, use --keep and --state-dir'
          : '';
      // Without a saved mount point, an unmounted source would pass for an empty one.
      if (!isDiskFull(error) || (this.#isApart && !this.#source))
        throw new DropmeshError('cannot_start', `cannot use ${this.path}: ${messageOf(error)}${cure}`);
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
    if (!this.#lock || this.#lock.held) return this.#source?.fault;
    if (existsSync(this.path)) return `another watcher has taken over ${this.root}; restart this one if that is gone`;
    return `${this.path} has vanished, as when a share is unmounted; mount it again, or restart the watcher`;
  }

  close(): void {
    this.#lock?.release();
  }
}
