import { existsSync, lstatSync, readdirSync, unlinkSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join, posix } from 'node:path';
import type { FileInfo } from '../../client/index.ts';
import { syncExisting, syncParents } from '../../shared/disk/durable.ts';
import { asideName } from '../../shared/disk/portable-names.ts';
import { chunksAt, entryNow, inTheWay, kindOf, makeFolders, setAside } from '../../shared/disk/safe-paths.ts';
import { whenFree } from '../../shared/disk/sharing.ts';
import { Download, fillDraft, type Remote } from './download.ts';
import type { Meter } from './progress.ts';

async function holds(path: string, file: FileInfo, meter: Meter): Promise<boolean> {
  const local = new Download(file, meter);
  await local.skip(chunksAt(path));
  return local.matches();
}

/** The folder that `get` writes into. Below it, no link is followed and nothing is replaced unasked. */
export class OutFolder {
  readonly #root: string;
  readonly #remote: Remote;
  readonly #force: boolean;
  /** The files of this run. A file system that ignores case can still bring two names to one of them. */
  readonly #written = new Set<string>();
  /** By folder: its names, as they are spelt on disk. */
  readonly #listings = new Map<string, Set<string>>();
  /** Made once: a folder that goes away in mid-run may be a share, and is not made anew. */
  #made: Promise<void> | undefined;
  #prepare: (() => Promise<void>) | undefined;
  #prepared: Promise<void> | undefined;

  constructor(root: string, remote: Remote, force: boolean) {
    this.#root = root;
    this.#remote = remote;
    this.#force = force;
  }

  /** Has `prepare` run before the first file is written, and not at all if every file is there already. */
  beforeFirstChange(prepare: () => Promise<void>): void {
    this.#prepare = prepare;
  }

  async #makeParents(below: string): Promise<void> {
    // Windows refuses to make the root of a drive or a share, although it is there.
    const make = async (): Promise<unknown> => existsSync(this.#root) || mkdir(this.#root, { recursive: true });
    this.#made ??= make().then(() => syncParents(this.#root));
    await this.#made;
    await makeFolders(this.#root, below);
  }

  async makeFolder(below: string): Promise<void> {
    await this.#makeParents(`${below}/`);
    await syncParents(join(this.#root, below), this.#root);
  }

  /** With --force, renames a local file or folder whose name has since gone to the other kind. */
  setAside(below: string, older: 'file' | 'folder'): string | undefined {
    return this.#force ? setAside(this.#root, below, older) : undefined;
  }

  #namesIn(folder: string): Set<string> {
    const names = this.#listings.get(folder) ?? new Set(readdirSync(folder).map((name) => name.normalize()));
    this.#listings.set(folder, names);
    return names;
  }

  /** `below`, unless a file system that ignores case has another file under that name. */
  async placeFor(file: FileInfo, below: string): Promise<string> {
    const path = join(this.#root, below);
    if (!existsSync(path) || !entryNow(path)?.isFile()) return below;
    const parts = below.split('/');
    const isTwin = parts.some(
      (part, i) => !this.#namesIn(join(this.#root, ...parts.slice(0, i))).has(part.normalize()),
    );
    if (!isTwin || (await holds(path, file, () => undefined))) return below;
    return posix.join(posix.dirname(below), asideName(posix.basename(below), below));
  }

  /** Removes a file that is to be saved again later. It throws where `save` would. */
  async takeBack(file: FileInfo, below: string): Promise<void> {
    const path = join(this.#root, below);
    await this.#makeParents(below);
    const old = entryNow(path);
    if (!old) return;
    if (!old.isFile() || !(await holds(path, file, () => undefined))) this.#checkFree(path, file);
    await whenFree(() => unlinkSync(path));
    await syncParents(path, this.#root);
  }

  /** `below` is a path with `/` that cannot leave the folder. */
  async save(file: FileInfo, below: string, meter: Meter): Promise<'saved' | 'unchanged'> {
    const path = join(this.#root, below);
    await this.#makeParents(below);
    const old = entryNow(path);
    if (old?.isFile() && old.size === file.size && (await holds(path, file, meter))) {
      this.#noteWritten(path);
      await syncExisting(path, this.#root);
      return 'unchanged';
    }
    if (old) this.#checkFree(path, file);
    this.#prepared ??= this.#prepare?.();
    await this.#prepared;
    const draft = await fillDraft(this.#remote, file, path, meter);
    // A download takes a while, so the checks are made again, with nothing awaited between the last ones and the rename.
    await makeFolders(this.#root, below);
    await draft.publish(
      this.#root,
      () => this.#checkFree(path, file),
      () => this.#noteWritten(path),
    );
    return 'saved';
  }

  #checkFree(path: string, { sha256 }: FileInfo): void {
    const entry = entryNow(path);
    if (!entry) return;
    if (!entry.isFile()) throw inTheWay(path, kindOf(entry));
    if (this.#written.has(identityOf(path))) throw inTheWay(path, 'is the same local file as another name');
    if (!this.#force) throw inTheWay(path, `exists${sha256 ? ' with other bytes' : ''}; --force replaces it`);
  }

  #noteWritten(path: string): void {
    this.#written.add(identityOf(path));
  }
}

/** Windows has inode numbers that are too large for a number. */
function identityOf(path: string): string {
  const { dev, ino } = lstatSync(path, { bigint: true, throwIfNoEntry: false }) ?? {};
  return `${dev}:${ino}`;
}
