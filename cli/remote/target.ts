import { mkdirSync, renameSync, type Stats } from 'node:fs';
import { join } from 'node:path';
import type { FileInfo } from '../../client/index.ts';
import { DropmeshError } from '../../shared/errors.ts';
import { Download, type Origin } from './download.ts';
import { chunksAt, draftPathOf, entryAt, fillDraft } from './draft.ts';
import type { Meter } from './progress.ts';

function inTheWay(path: string, reason: string): DropmeshError {
  return new DropmeshError('conflict', `not saved, as ${path} ${reason}`);
}

function kindOf(entry: Stats): string {
  if (entry.isSymbolicLink()) return 'is a link, which is never followed';
  if (entry.isDirectory()) return 'is a folder';
  return entry.isFile() ? 'is a file, not a folder' : 'is a device or a pipe';
}

async function holds(path: string, file: FileInfo, meter: Meter): Promise<boolean> {
  const local = new Download(file, meter);
  await local.skip(chunksAt(path));
  return local.matches();
}

/** The folder that `get` writes into. Below it, no link is followed and nothing is replaced unasked. */
export class Target {
  readonly #root: string;
  readonly #origin: Origin;
  readonly #force: boolean;
  /** The files of this run. A file system that ignores case can still bring two names to one of them. */
  readonly #claimed = new Set<string>();

  constructor(root: string, origin: Origin, force: boolean) {
    this.#root = root;
    this.#origin = origin;
    this.#force = force;
  }

  /** `below` is a path with `/` that cannot leave the folder. */
  async save(file: FileInfo, below: string, meter: Meter): Promise<'saved' | 'unchanged'> {
    const path = join(this.#root, below);
    this.#makeFolders(below);
    const old = entryAt(path);
    if (old?.isFile() && old.size === file.size && (await holds(path, file, meter))) {
      this.#claim(path);
      return 'unchanged';
    }
    this.#checkFree(path, file);
    const draft = draftPathOf(file, path);
    const inode = await fillDraft(this.#origin, file, draft, meter);
    // A download takes a while, so the checks are made again, with nothing awaited before the rename.
    this.#makeFolders(below);
    this.#checkFree(path, file);
    if (entryAt(draft)?.ino !== inode) throw inTheWay(path, 'is being fetched by another process');
    renameSync(draft, path);
    this.#claim(path);
    return 'saved';
  }

  #makeFolders(below: string): void {
    let folder = this.#root;
    mkdirSync(folder, { recursive: true });
    for (const part of below.split('/').slice(0, -1)) {
      folder = join(folder, part);
      const entry = entryAt(folder);
      if (!entry) mkdirSync(folder, { recursive: true });
      else if (!entry.isDirectory()) throw inTheWay(folder, kindOf(entry));
    }
  }

  #checkFree(path: string, { sha256 }: FileInfo): void {
    const entry = entryAt(path);
    if (!entry) return;
    if (!entry.isFile()) throw inTheWay(path, kindOf(entry));
    if (this.#claimed.has(identityOf(entry))) throw inTheWay(path, 'is the same local file as another name');
    if (!this.#force) throw inTheWay(path, `exists${sha256 ? ' with other bytes' : ''}; --force replaces it`);
  }

  #claim(path: string): void {
    const entry = entryAt(path);
    if (entry) this.#claimed.add(identityOf(entry));
  }
}

function identityOf({ dev, ino }: Stats): string {
  return `${dev}:${ino}`;
}
