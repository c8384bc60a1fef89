import { basename, resolve } from 'node:path';
import { FSWatcher } from 'chokidar';
import { hasCode, messageOf } from '../shared/errors.ts';
import type { Logger } from '../shared/log.ts';

/** File events. They can be lost, so all that they do is bring the next scan forward. */
export class Hints {
  readonly #watcher: FSWatcher;
  readonly #onHint: () => void;
  readonly #ownDoing = new Set<string>();
  #folders = new Set<string>();

  constructor(onHint: () => void, log: Logger) {
    this.#onHint = onHint;
    // Told of folders alone, chokidar neither stats nor remembers each file.
    const ignored = (path: string): boolean => !this.#folders.has(resolve(path));
    this.#watcher = new FSWatcher({
      ignored,
      depth: 0,
      followSymlinks: false,
      atomic: false,
      ignorePermissionErrors: true,
    });
    this.#watcher.on('raw', (_event, path) => this.#ownDoing.delete(basename(path ?? '')) || onHint());
    // Files may have arrived between the scan that found a folder and the start of its watch.
    this.#watcher.on('addDir', onHint).on('ready', onHint);
    let warned = false;
    this.#watcher.on('error', (error) => {
      const limit =
        hasCode(error, 'ENOSPC', 'EMFILE') &&
        'the limit on file watches is reached (fs.inotify.max_user_watches, max_user_instances)';
      if (!warned) log.warn(`${limit || `file events fail: ${messageOf(error)}`}; new files wait for the next scan`);
      warned = true;
    });
  }

  /** Watches the folders that a scan found. */
  follow(folders: Set<string>): void {
    const added = [...folders].filter((folder) => !this.#folders.has(folder));
    this.#folders = folders;
    this.#ownDoing.clear();
    if (added.length === 0) return;
    this.#watcher.add(added);
    this.#onHint();
  }

  /** The watcher itself is taking this file out of the folder, which is no reason to scan. */
  expect(path: string): void {
    this.#ownDoing.add(basename(path));
  }

  close(): Promise<void> {
    return this.#watcher.close();
  }
}
