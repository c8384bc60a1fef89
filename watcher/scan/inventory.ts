import { isUtf8 } from 'node:buffer';
import { lstatSync, readdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { hasCode, messageOf } from '../../shared/base/errors.ts';
import { TimeSlice } from '../../shared/base/time.ts';
import { Filename } from '../../shared/protocol/file.ts';
import type { WatcherOptions } from '../context.ts';
import { stateFolderName } from '../state/state-folder.ts';
import { ignoreMatcher } from './ignore.ts';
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

export const ignoredReason = 'a temporary or ignored name';
const unreadable = 'cannot be read: ';

/** What is in the drop folder, as the scans found it. */
export class Inventory {
  readonly files = new Map<string, SeenFile>();
  /** What will not be sent, and why. */
  skipped = new Map<string, string>();
  folders = new Set<string>();
  /** When the last scan that ran to its end began. */
  scannedAt: number | undefined;
  /** Once set, all is ignored but these names, and the files of these runs. */
  #only: { names: Set<string>; runs: Set<string | undefined> } | undefined;
  readonly #root: string;
  readonly #markers: Markers | undefined;
  readonly #isIgnored: (filename: string, name: string) => boolean;

  constructor(root: string, { folder, ignore, markers }: WatcherOptions) {
    this.#root = root;
    this.#markers = markers;
    this.#isIgnored = ignoreMatcher(ignore, [root, folder]);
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
    for (const prefix of queue) {
      const folder = join(this.#root, prefix, '.');
      let names: string[] = [];
      attempt(prefix.slice(0, -1) || '.', () => {
        if (realpathSync.native(folder) !== folder) return 'a link, which is never followed';
        names = listNames(folder, (name) => skipped.set(prefix + name, 'its name is not UTF-8; rename it'));
        folders.add(folder);
        return undefined;
      });
      for (const name of names) {
        if (slice.isOver) await slice.yield(signal);
        attempt(prefix + name, () => this.#visit(prefix, name, queue));
      }
    }
    for (const [filename, { seenAt }] of this.files) if (seenAt < startedAt) this.files.delete(filename);
    Object.assign(this, { skipped, folders, scannedAt: startedAt });
    await slice.yield(signal);
    return slice.workedMs;
  }

  /** Returns the reason if the entry is skipped. */
  #visit(prefix: string, name: string, queue: string[]): string | undefined {
    const filename = prefix + name;
    if (name === stateFolderName) return prefix ? "another watcher's state" : undefined;
    const known = this.files.has(filename);
    if (!known && this.#isIgnored(filename, name) && !this.#markers?.isSpeltOut(name)) return ignoredReason;
    const stats = lstatSync(`${this.#root}/${filename}`);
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
