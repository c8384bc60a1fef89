import type { Stats } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { FileInfo } from '../../client/index.ts';
import { syncExisting, syncParents } from '../../shared/disk/durable.ts';
import { chunksAt, draftPathOf, entryNow, inTheWay, kindOf, makeFolders } from '../../shared/disk/safe-paths.ts';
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
    this.#made ??= mkdir(this.#root, { recursive: true }).then(() => syncParents(this.#root));
    await this.#made;
    await makeFolders(this.#root, below);
  }

  async makeFolder(below: string): Promise<void> {
    await this.#makeParents(`${below}/`);
    await syncParents(join(this.#root, below), this.#root);
  }

  /** Removes a file that is to be saved again later. It throws where `save` would. */
  async takeBack(file: FileInfo, below: string): Promise<void> {
    const path = join(this.#root, below);
    await this.#makeParents(below);
    const old = entryNow(path);
    if (!old) return;
    if (!old.isFile() || !(await holds(path, file, () => undefined))) this.#checkFree(path, file);
    await rm(path);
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
    const draft = await fillDraft(this.#remote, file, draftPathOf(file.id, path), meter);
    // A download takes a while, so the checks are made again, with nothing awaited between the last ones and the rename.
    await makeFolders(this.#root, below);
    this.#checkFree(path, file);
    // Its inode goes with it, and is noted before anything else can run.
    const durable = draft.publish(path, this.#root);
    this.#noteWritten(path);
    await durable;
    return 'saved';
  }

  #checkFree(path: string, { sha256 }: FileInfo): void {
    const entry = entryNow(path);
    if (!entry) return;
    if (!entry.isFile()) throw inTheWay(path, kindOf(entry));
    if (this.#written.has(identityOf(entry))) throw inTheWay(path, 'is the same local file as another name');
    if (!this.#force) throw inTheWay(path, `exists${sha256 ? ' with other bytes' : ''}; --force replaces it`);
  }

  #noteWritten(path: string): void {
    const entry = entryNow(path);
    if (entry) this.#written.add(identityOf(entry));
  }
}

function identityOf({ dev, ino }: Stats): string {
  return `${dev}:${ino}`;
}
