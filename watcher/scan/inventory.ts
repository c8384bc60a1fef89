import { isUtf8 } from 'node:buffer';
import { existsSync, lstatSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as v from 'valibot';
import { hasCode, messageOf } from '../../shared/base/errors.ts';
import { TimeSlice } from '../../shared/base/time.ts';
import { realPathOf } from '../../shared/disk/safe-paths.ts';
import { Filename } from '../../shared/protocol/file.ts';
import type { WatcherOptions } from '../context.ts';
import { stateFolderName } from '../state/state-folder.ts';
import { housekeepingNames, ignoreMatcher, isRsyncDraft, temporaryNames } from './ignore.ts';
import type { Markers } from './markers.ts';
import { isUnchanged, type Stamp, stampAt, stampOf } from './source.ts';

/** A regular file in the folder. Times are on the monotonic clock. */
export interface SeenFile {
  stamp: Stamp;
  /** It has looked like this from `since` until `seenAt`. */
  since: number;
  seenAt: number;
  changes: number;
  /** Why it is not being sent yet, beyond settling. */
  reason?: string;
}

export const temporaryReason = 'a temporary name, so it may be unfinished; if it is meant to stay, add it to --ignore';
const unreadable = 'cannot be read: ';

/** What is in the drop folder, as the scans found it. */
export class Inventory {
  readonly files = new Map<string, SeenFile>();
  /** How many entries are meant to stay. A folder counts once. */
  ignored = 0;
  /** What will not be sent although it may be somebody's data, and why. */
  skipped = new Map<string, string>();
  folders = new Set<string>();
  /** With --remove-empty-folders: those with no file below them, the deepest first, and when any part last changed. */
  emptyFolders = new Map<string, number>();
  /** When the last scan that ran to its end began. */
  scannedAt: number | undefined;
  /** Once set, all is ignored but these names, and the files of these runs. */
  #only: { names: Set<string>; runs: Set<string | undefined> } | undefined;
  readonly #root: string;
  readonly #options: WatcherOptions;
  readonly #markers: Markers | undefined;
  readonly #isIgnored: (filename: string, name: string) => boolean;
  readonly #isTemporary: (filename: string, name: string) => boolean;

  constructor(root: string, options: WatcherOptions) {
    const { folder, ignore, defaultIgnore, markers } = options;
    this.#root = root;
    this.#options = options;
    this.#markers = markers;
    const isUnwanted = ignoreMatcher(ignore, [root, folder]);
    const isHousekeeping = ignoreMatcher(defaultIgnore ? housekeepingNames : [], []);
    this.#isIgnored = (filename, name) =>
      isUnwanted(filename, name) || (isHousekeeping(filename, name) && !isRsyncDraft(`${root}/${filename}`));
    this.#isTemporary = ignoreMatcher(defaultIgnore ? temporaryNames : [], []);
  }

  /** Later files are left for another time, unless their run has its marker and would be closed without them. */
  keepToPresent(): void {
    const names = this.files.keys.bind(this.files);
    this.#only ??= { names: new Set(names()), runs: new Set(this.#markers?.survey(names()).marked) };
  }

  #isWanted(filename: string): boolean {
    return !this.#only || this.#only.names.has(filename) || this.#only.runs.has(this.#markers?.runOf(filename));
  }

  #see(filename: string, stamp: Stamp): void {
    const now = performance.now();
    const known = this.files.get(filename);
    if (known && isUnchanged(known.stamp, stamp)) known.seenAt = now;
    else this.files.set(filename, { stamp, since: now, seenAt: now, changes: known ? known.changes + 1 : 0 });
  }

  /** Looks at one file again. */
  refresh(filename: string): SeenFile | undefined {
    try {
      const stamp = stampAt(join(this.#root, filename));
      if (stamp) this.#see(filename, stamp);
      else this.files.delete(filename);
    } catch (error) {
      this.files.delete(filename);
      this.skipped.set(filename, unreadable + messageOf(error));
    }
    return this.files.get(filename);
  }

  /** Whether the last scan could not tell if this file is there. */
  isObscured(filename: string): boolean {
    const names = filename.split('/');
    const paths = ['.', ...names.map((_, i) => names.slice(0, i + 1).join('/'))];
    return paths.some((path) => this.skipped.get(path)?.startsWith(unreadable));
  }

  /** Returns the time that it worked. */
  async scan(signal: AbortSignal): Promise<number> {
    const startedAt = performance.now();
    const slice = new TimeSlice();
    const skipped = new Map<string, string>();
    const folders = new Set<string>();
    const attempt = (filename: string, look: () => string | undefined): void => {
      try {
        const reason = look();
        if (reason) skipped.set(filename, reason);
      } catch (error) {
        if (!hasCode(error, 'ENOENT')) skipped.set(filename, unreadable + messageOf(error));
      }
    };
    const queue = [''];
    const bare = new Map<string, string[]>();
    const tally = { ignored: 0 };
    for (const prefix of queue) {
      const folder = resolve(this.#root, `./${prefix}`);
      let names: string[] = [];
      const [queued, passed] = [queue.length, skipped.size];
      attempt(prefix.slice(0, -1) || '.', () => {
        if (realPathOf(folder) !== folder) return 'a link, which is never followed';
        names = listNames(folder, (name) => skipped.set(prefix + name, 'its name is not UTF-8; rename it'));
        folders.add(folder);
        return undefined;
      });
      for (const name of names) {
        if (slice.isOver) await slice.yield(signal);
        attempt(prefix + name, () => this.#visit(prefix, name, queue, tally));
      }
      if (prefix && queue.length - queued === names.length && skipped.size === passed)
        bare.set(prefix, queue.slice(queued));
    }
    for (const [filename, { seenAt }] of this.files) if (seenAt < startedAt) this.files.delete(filename);
    Object.assign(this, { skipped, folders, ...tally, scannedAt: startedAt });
    if (this.#options.emptyFoldersMs !== undefined) this.#findEmptyFolders(bare);
    await slice.yield(signal);
    return slice.workedMs;
  }

  /** `bare` has the folders that hold only folders, each with those, and with a final slash. */
  #findEmptyFolders(bare: Map<string, string[]>): void {
    this.emptyFolders = new Map();
    for (const [prefix, inside] of [...bare].reverse()) {
      const times = inside.map((folder) => this.emptyFolders.get(folder.slice(0, -1)) ?? Infinity);
      // Its ctime, since a program that copies a folder may give it an old mtime.
      const own = lstatSync(join(this.#root, prefix), { throwIfNoEntry: false })?.ctimeMs ?? Infinity;
      const changedAt = times.reduce((a, b) => Math.max(a, b), own);
      if (changedAt < Infinity) this.emptyFolders.set(prefix.slice(0, -1), changedAt);
    }
  }

  /** Returns the reason if the entry is skipped. */
  #visit(prefix: string, name: string, queue: string[], tally: { ignored: number }): string | undefined {
    const filename = prefix + name;
    const path = `${this.#root}/${filename}`;
    if (name === stateFolderName && !prefix) {
      const holdsFiles = this.#options.stateDir && existsSync(`${path}/held`) && readdirSync(`${path}/held`).length > 0;
      return holdsFiles ? 'an earlier watcher holds originals in it' : undefined;
    }
    const known = this.files.has(filename);
    const isPlain = known || this.#markers?.isSpeltOut(name);
    if (!isPlain && this.#isIgnored(filename, name)) return void tally.ignored++;
    if (name === stateFolderName) return "another watcher's state";
    const stats = lstatSync(path);
    // Such a folder may be left behind empty, and then hides nothing.
    if (!isPlain && this.#isTemporary(filename, name))
      return stats.isDirectory() && readdirSync(path).length === 0 ? void tally.ignored++ : temporaryReason;
    if (stats.isDirectory()) queue.push(`${filename}/`);
    else if (stats.isSymbolicLink()) return 'a link, which is never followed';
    else if (!stats.isFile()) return 'not a regular file';
    else if (!known && !v.is(Filename, filename)) return 'its name is too long, or not valid Unicode';
    else if (this.#isWanted(filename)) this.#see(filename, stampOf(stats));
    return undefined;
  }
}

/** Decoded, two names that are not UTF-8 can become one, so those are turned away under their escaped bytes. */
function listNames(folder: string, turnAway: (name: string) => void): string[] {
  const names = readdirSync(folder);
  if (!names.some((name) => name.includes('\ufffd'))) return names;
  return readdirSync(folder, 'buffer').flatMap((bytes) => {
    if (isUtf8(bytes)) return [bytes.toString()];
    turnAway(bytes.toString('latin1').replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`));
    return [];
  });
}
