import { hash } from 'node:crypto';
import {
  closeSync,
  existsSync,
  fdatasyncSync,
  openSync,
  readFileSync,
  realpathSync,
  renameSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import * as v from 'valibot';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { syncFolder } from '../../shared/disk/durable.ts';
import { FolderLock } from '../../shared/disk/folder-lock.ts';
import { whenFree } from '../../shared/disk/sharing.ts';

// The file is a header and lines of JSON. The header has the length and the CRC of the lines that count, and is
// rewritten after they are on disk. So a crash leaves the state before or after a change, and damage always shows.

const Line = v.union([
  /** What is followed. */
  v.tuple([v.literal('of'), v.string()]),
  /** Files or runs that are handled, or older than --from. */
  v.tuple([v.literal('done'), v.array(v.string())]),
  /** A run that was not complete when its turn came. */
  v.tuple([v.literal('waits'), v.string()]),
  /** It waits no more. If it is restored, the log brings it again. */
  v.tuple([v.literal('gone'), v.string()]),
  /** Where another node of the mesh is. */
  v.tuple([v.literal('url'), v.string()]),
  /** A store of the mesh, and how far its log has been read. */
  v.tuple([v.literal('store'), v.string(), v.string()]),
]);
type Line = v.InferOutput<typeof Line>;

function headerOf(length: number, crc: number): string {
  return `dropmesh follow 1 ${String(length).padStart(15, '0')} ${String(crc).padStart(10, '0')}\n`;
}

const headerBytes = headerOf(0, 0).length;

function encode(lines: Line[]): Buffer {
  return Buffer.from(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
}

/** What one `follow` has handled. Each store has a log of its own, so only ids can tell what another store repeats. */
export class FollowState {
  readonly path: string;
  subject: string | undefined;
  readonly done = new Set<string>();
  readonly waiting = new Set<string>();
  readonly urls = new Set<string>();
  /** By storeId. */
  readonly cursors = new Map<string, string>();
  readonly #lock: FolderLock;
  #length = 0;
  #crc = 0;
  #cursorSavedAt = -Infinity;

  private constructor(path: string, lock: FolderLock) {
    this.path = path;
    this.#lock = lock;
  }

  static async open(given: string): Promise<FollowState> {
    let state: FollowState | undefined;
    try {
      const path = existsSync(given) ? realpathSync(given) : join(realpathSync(dirname(given)), basename(given));
      state = new FollowState(path, await FolderLock.take(dirname(path), 'follow', basename(path)));
      if (existsSync(path)) state.#load(readFileSync(path));
      return state;
    } catch (error) {
      state?.close();
      if (error instanceof DropmeshError) throw error;
      throw new DropmeshError('cannot_start', `cannot use ${given} as the state file: ${messageOf(error)}`);
    }
  }

  #load(bytes: Buffer): void {
    const [, length = 0] = /^dropmesh follow 1 (\d{15}) /.exec(bytes.toString('latin1', 0, headerBytes)) ?? [];
    const body = bytes.subarray(headerBytes, headerBytes + Number(length));
    [this.#length, this.#crc] = [body.length, crc32(body)];
    if (bytes.toString('latin1', 0, headerBytes) !== headerOf(this.#length, this.#crc)) {
      const cure = 'restore it, or remove it and say with --from where to start';
      const fault = bytes.length === 0 ? 'is empty' : 'is torn, or no state file of this release';
      throw new DropmeshError('cannot_start', `${this.path} ${fault}: ${cure}`);
    }
    for (const text of body.toString().split('\n').slice(0, -1)) this.#apply(v.parse(Line, JSON.parse(text)));
  }

  #apply(line: Line): void {
    if (line[0] === 'of') this.subject = line[1];
    if (line[0] === 'url') this.urls.add(line[1]);
    if (line[0] === 'waits') this.waiting.add(line[1]);
    if (line[0] === 'gone') this.waiting.delete(line[1]);
    if (line[0] === 'store') this.cursors.set(line[1], line[2]);
    if (line[0] !== 'done') return;
    for (const id of line[1]) {
      this.done.add(id);
      this.waiting.delete(id);
    }
  }

  /** Resolves once the lines are on disk. The first make the file, all or none. */
  async save(...lines: Line[]): Promise<void> {
    if (!this.#lock.held) throw new DropmeshError('cannot_start', `another follow has taken over ${this.path}`);
    const bytes = encode(lines);
    const [length, crc] = [this.#length + bytes.length, crc32(bytes, this.#crc)];
    const isNew = this.#length === 0;
    const path = isNew
      ? join(dirname(this.path), `.${hash('sha256', basename(this.path)).slice(0, 12)}.new`)
      : this.path;
    try {
      const fd = openSync(path, isNew ? 'w' : 'r+');
      try {
        for (let at = 0; at < bytes.length; )
          at += writeSync(fd, bytes, at, bytes.length - at, headerBytes + this.#length + at);
        fdatasyncSync(fd);
        writeFileSync(fd, headerOf(length, crc));
        fdatasyncSync(fd);
      } finally {
        closeSync(fd);
      }
      if (isNew) await whenFree(() => renameSync(path, this.path));
      if (isNew) await syncFolder(dirname(this.path));
    } catch (error) {
      throw new DropmeshError('cannot_start', `cannot save ${this.path}: ${messageOf(error)}`);
    }
    [this.#length, this.#crc] = [length, crc];
    for (const line of lines) this.#apply(line);
  }

  /** A cursor moves with every file of the mesh. It is seldom saved, since an old one only has the log read again. */
  async advance(storeId: string, cursor: string): Promise<void> {
    this.cursors.set(storeId, cursor);
    if (performance.now() - this.#cursorSavedAt >= limits.followCursorMs) await this.saveCursor(storeId);
  }

  async saveCursor(storeId: string): Promise<void> {
    await this.save(['store', storeId, this.cursors.get(storeId) ?? '']);
    this.#cursorSavedAt = performance.now();
  }

  close(): void {
    this.#lock.release();
  }
}
