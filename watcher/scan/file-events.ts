import { basename, dirname, join, resolve, sep } from 'node:path';
import { FSWatcher } from 'chokidar';
import { groupBy } from '../../shared/base/arrays.ts';
import { hasCode, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { Logger } from '../../shared/base/log.ts';
import type { Drop } from '../state/drop.ts';

/** Events can be lost, so all that they do is bring the next scan forward. */
export class FileEvents {
  readonly #watcher: FSWatcher;
  readonly #onEvent: () => void;
  readonly #expected = new Set<string>();
  #folders = new Set<string>();

  constructor(onEvent: () => void, log: Logger) {
    this.#onEvent = onEvent;
    // Told of folders alone, chokidar neither stats nor remembers each file.
    const ignored = (path: string): boolean => !this.#folders.has(resolve(path));
    this.#watcher = new FSWatcher({
      ignored,
      depth: 0,
      followSymlinks: false,
      atomic: false,
      ignorePermissionErrors: true,
    });
    this.#watcher.on('raw', (_event, path) => this.#expected.delete(basename(path ?? '')) || onEvent());
    // Files may have arrived between the scan that found a folder and the start of its watch.
    this.#watcher.on('addDir', onEvent).on('ready', onEvent);
    let warned = false;
    this.#watcher.on('error', (error) => {
      const limit =
        hasCode(error, 'ENOSPC', 'EMFILE') &&
        'the limit on file watches is reached (fs.inotify.max_user_watches, max_user_instances)';
      if (!warned) log.warn(`${limit || `file events fail: ${messageOf(error)}`}; new files wait for the next scan`);
      warned = true;
    });
  }

  /**
   * Watches the folders that a scan found, except those from which more files are being sent than fit one pass. Each file
   * would cause an event as it leaves, and a new file there has to queue behind them in any case.
   */
  follow(root: string, found: Set<string>, drops: Iterable<Drop>): void {
    const sending = [...drops].filter((drop) => drop.busy && !drop.record.receipt);
    const crowded = [...groupBy(sending, ({ record }) => dirname(record.filename))]
      .filter(([, { length }]) => length > limits.passFiles)
      .map(([folder]) => join(root, folder));
    // This ends the watches of their subfolders too, so those must count as new afterwards.
    this.#watcher.unwatch(crowded.filter((path) => this.#folders.has(path)));
    const folders = new Set(
      [...found].filter((folder) => !crowded.some((path) => (folder + sep).startsWith(path + sep))),
    );
    const added = [...folders].filter((folder) => !this.#folders.has(folder));
    this.#folders = folders;
    if (added.length === 0) return;
    this.#watcher.add(added);
    this.#onEvent();
  }

  /** After a scan, which has made up for any event that was wrongly ignored. */
  forgetExpected(): void {
    this.#expected.clear();
  }

  /** The watcher itself is taking this file out of the folder, which is no reason to scan. */
  expect(path: string): void {
    this.#expected.add(basename(path));
  }

  close(): Promise<void> {
    return this.#watcher.close();
  }
}
