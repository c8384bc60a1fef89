import { access, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { GroupCommit } from '../../shared/base/group-commit.ts';
import { limits } from '../../shared/base/limits.ts';
import { Draft, syncExisting, syncParents } from '../../shared/disk/durable.ts';
import {
  chunksAt,
  draftPathOf,
  entryAt,
  entryNow,
  inTheWay,
  isAt,
  kindOf,
  makeFolders,
  setAside,
} from '../../shared/disk/safe-paths.ts';
import { FileHash, type FileHashState } from '../../shared/files/file-hash.ts';
import { sha256 } from '../../shared/protocol/file.ts';
import type { FileRecord } from '../../shared/store/files.ts';
import type { Store } from '../../shared/store/store.ts';
import type { Chosen } from '../../shared/tasks/choice.ts';
import { checkFolder } from './mounts.ts';
import { checkHash, type Found, mtimeOf, sha256Of, type Target, type Write, type Written } from './target.ts';

/** The draft with this inode has on disk the bytes that are hashed so far. */
interface Progress {
  inode: number;
  pass: FileHashState;
}

export class FolderTarget implements Target {
  readonly #folder: Chosen<string>;
  readonly #root: string;
  readonly #wasThere: Promise<boolean>;
  readonly #checks = new GroupCommit<null, void>();

  constructor(folder: Chosen<string>) {
    this.#folder = folder;
    this.#root = folder.entry;
    // Not awaited: a share that hangs must not keep the node from starting.
    this.#wasThere = access(this.#root).then(
      () => true,
      () => false,
    );
  }

  async check(store: Store): Promise<void> {
    await this.#checks.join('', null, async () => checkFolder(store, this.#folder, await this.#wasThere));
  }

  async use<T>(store: Store, work: () => Promise<T>): Promise<T> {
    await this.check(store);
    return work().catch((error) => this.check(store).then(() => Promise.reject(error)));
  }

  async makeFolder(below: string): Promise<void> {
    await makeFolders(this.#root, `${below}/`);
    await syncParents(join(this.#root, below), this.#root);
  }

  async setAside(below: string, older: 'file' | 'folder', before?: () => Promise<void>): Promise<string | undefined> {
    if (isAt(this.#root, below, older)) await before?.();
    return setAside(this.#root, below, older);
  }

  async look(below: string): Promise<Found | undefined> {
    const path = join(this.#root, below);
    await makeFolders(this.#root, below);
    const entry = await entryAt(path);
    if (entry && !entry.isFile()) throw inTheWay(path, kindOf(entry));
    return (
      entry && {
        place: path,
        size: entry.size,
        mtime: Math.floor(entry.mtimeMs),
        sha256: () => sha256Of(chunksAt(path)),
      }
    );
  }

  keep(below: string): Promise<void> {
    return syncExisting(join(this.#root, below), this.#root);
  }

  /** A draft is never cut short, so two exports that meet in one only write the same bytes to the same places. */
  async writeStep(below: string, write: Write): Promise<Written> {
    const { file, size, reader, signal } = write;
    const earlier = write.earlier as Progress | undefined;
    const path = join(this.#root, below);
    if (earlier) await makeFolders(this.#root, below);
    const draft = await Draft.open(file.id, path, size);
    const { inode } = draft;
    try {
      const mayGoOn = earlier?.inode === inode && draft.size >= earlier.pass.offset;
      const hash = await FileHash.from(mayGoOn ? earlier.pass : undefined, size);
      await hash.step(reader, file.total, limits.taskStepBytes, (bytes, offset) => draft.write(bytes, offset));
      await draft.sync(mtimeOf(file), hash.next > file.total);
      if (hash.next <= file.total) return { resume: { inode, pass: hash.save() } satisfies Progress };
      checkHash(hash, write);
      // The writing took a while.
      const found = entryNow(path) && (await this.look(below));
      if (found && (await write.isThere(found))) return await draft.remove().then(() => 'unchanged');
    } catch (error) {
      await draft.remove();
      throw error;
    } finally {
      await draft.close();
    }
    await draft.publish(this.#root, () => signal.throwIfAborted());
    return 'written';
  }

  abandon(below: string, { id }: FileRecord): Promise<void> {
    return rm(draftPathOf(id, join(this.#root, below)), { force: true });
  }

  async writeBytes(below: string, bytes: Buffer): Promise<void> {
    const path = join(this.#root, below);
    const draft = await Draft.open(sha256(bytes), path, bytes.length);
    try {
      await draft.write(bytes, 0);
      await draft.sync();
    } finally {
      await draft.close();
    }
    await draft.publish(this.#root);
  }

  async remove(below: string): Promise<void> {
    await rm(join(this.#root, below), { force: true });
    await syncParents(join(this.#root, below), this.#root);
  }
}
