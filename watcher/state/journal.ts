import { closeSync, existsSync, fdatasync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as v from 'valibot';
import { chunk } from '../../shared/base/arrays.ts';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { GroupCommit } from '../../shared/base/group-commit.ts';
import { limits } from '../../shared/base/limits.ts';
import type { Logger } from '../../shared/base/log.ts';
import { pause } from '../../shared/base/time.ts';
import { syncFolder } from '../../shared/disk/durable.ts';
import { whenFree } from '../../shared/disk/sharing.ts';
import { isDiskFull, type StateFolder } from './state-folder.ts';

// The file is lines of JSON: a header, then [key, value] pairs, of which the last for each key counts and null removes.
const version = 1;
const Header = v.pipe(v.string(), v.parseJson(), v.object({ version: v.number() }));
const Line = v.pipe(v.string(), v.parseJson(), v.tuple([v.string(), v.unknown()]));

const retryMs = 1000;

/** A durable map. Changes gather in memory, and one `sync` writes all of them. */
export class Journal {
  /** Values are turned into JSON when they are written, not when they are set. */
  readonly values = new Map<string, unknown>();
  readonly #stateFolder: StateFolder;
  readonly #log: Logger;
  readonly #path: string;
  readonly #dirty = new Set<string>();
  readonly #commits = new GroupCommit<null, boolean>();
  #lines = 0;
  #failedAt: number | undefined;
  /** A caller has waited in vain, and nothing has been saved since. */
  #givenUp = false;

  constructor(stateFolder: StateFolder, log: Logger) {
    this.#stateFolder = stateFolder;
    this.#log = log;
    this.#path = join(stateFolder.path, 'state.jsonl');
    if (existsSync(this.#path)) this.#load();
  }

  #load(): void {
    const [first, ...lines] = readFileSync(this.#path, 'utf8').split('\n').filter(Boolean);
    const header = v.safeParse(Header, first);
    if (header.success && header.output.version > version) {
      const found = `${this.#path} has format ${header.output.version}, and this release reads format ${version}`;
      throw new DropmeshError('cannot_start', `${found}: upgrade dropmesh`);
    }
    for (const line of lines) {
      // A torn line is a write that never finished. Losing any line can repeat a file, but not lose one.
      const pair = v.safeParse(Line, line);
      if (!pair.success) continue;
      if (pair.output[1] === null) this.values.delete(pair.output[0]);
      else this.values.set(...pair.output);
    }
    this.#lines = header.success ? lines.length + 1 : 0;
  }

  set(key: string, value: unknown): void {
    this.values.set(key, value);
    // Lines are written in the order of their last changes, so a torn write never has the later one alone.
    this.#dirty.delete(key);
    this.#dirty.add(key);
  }

  delete(key: string): void {
    if (this.values.delete(key)) this.#dirty.add(key);
  }

  /** False while saving fails. */
  get durable(): boolean {
    return this.#failedAt === undefined && this.#stateFolder.usable;
  }

  /** True once everything set so far is on disk. False if it cannot be saved: the caller goes on with more care. */
  async sync(): Promise<boolean> {
    const { result } = await this.#commits.join('', null, () => this.#commit());
    if (result) this.#givenUp = false;
    return result;
  }

  /** Sits out a short failure. After a long one the caller goes on unsaved: sending is what rescues a full or dying disk. */
  async syncOrGiveUp(signal: AbortSignal): Promise<void> {
    const deadline = performance.now() + limits.unsavedWaitMs;
    while (!(await this.sync())) {
      this.#givenUp ||= performance.now() >= deadline;
      if (this.#givenUp) return;
      await pause(retryMs, signal);
      signal.throwIfAborted();
    }
  }

  async #commit(): Promise<boolean> {
    if (this.#dirty.size === 0) return true;
    if (!this.#stateFolder.usable || performance.now() - (this.#failedAt ?? -retryMs) < retryMs) return false;
    const keys = [...this.#dirty];
    this.#dirty.clear();
    try {
      await this.#save(keys).catch((error) => {
        if (!isDiskFull(error)) throw error;
        this.#stateFolder.spendReserve();
        return this.#save(keys, false);
      });
      this.#failedAt = undefined;
      return true;
    } catch (error) {
      if (this.#failedAt === undefined)
        this.#log.warn(`cannot save the state, so a crash may repeat files: ${messageOf(error)}`);
      for (const key of keys) this.#dirty.add(key);
      this.#failedAt = performance.now();
      return false;
    }
  }

  async #save(keys: string[], mayCompact = true): Promise<void> {
    const bloated = this.#lines > 4 * this.values.size + 4 * limits.page;
    if (this.#lines > 0 && !(bloated && mayCompact)) {
      // The line break keeps a torn last line from spoiling the first new one.
      await this.#write(this.#path, 'a', '\n', keys);
      this.#lines += keys.length;
      return;
    }
    const draft = `${this.#path}.new`;
    try {
      await this.#write(draft, 'w', `${JSON.stringify({ version })}\n`, [...this.values.keys()]);
      await whenFree(() => renameSync(draft, this.#path));
    } finally {
      rmSync(draft, { force: true });
    }
    await syncFolder(this.#stateFolder.path);
    this.#lines = this.values.size + 1;
  }

  async #write(path: string, flags: 'a' | 'w', opening: string, keys: string[]): Promise<void> {
    const fd = await whenFree(() => openSync(path, flags, 0o600));
    try {
      writeFileSync(fd, opening);
      for (const some of chunk(keys, limits.page)) {
        writeFileSync(fd, some.map((key) => `${JSON.stringify([key, this.values.get(key) ?? null])}\n`).join(''));
      }
      await promisify(fdatasync)(fd);
    } finally {
      closeSync(fd);
    }
  }
}
