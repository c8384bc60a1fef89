import { statfs } from 'node:fs/promises';
import { Counter } from 'prom-client';
import type { Logger } from '../shared/base/log.ts';
import type { Access } from '../shared/http/server/access.ts';
import { type App, createApp } from '../shared/http/server/app.ts';
import {
  answerScrape,
  filesByState,
  type Labels,
  processRegistry,
  type Reading,
  seriesOf,
} from '../shared/metrics/scrape.ts';
import type { Report } from '../shared/protocol/uploads-service.ts';

/** What the watcher of one folder tells. */
export interface FolderMetrics {
  follow(report: () => Report): void;
  stored(size: number): void;
}

/** The watcher's own /metrics, which a site can read while its link to the mesh is down. */
export class WatcherMetrics {
  readonly #registry = processRegistry();
  readonly #byFolder: boolean;
  readonly #files: Counter;
  readonly #bytes: Counter;
  /** By folder. One that has yet to start has none. */
  readonly #reports = new Map<string, (() => Report) | undefined>();

  /** With `byFolder`, every series has the label `folder`. */
  constructor(byFolder: boolean) {
    this.#byFolder = byFolder;
    const counter = (name: string, help: string): Counter =>
      new Counter({ name, help, labelNames: byFolder ? ['folder'] : [], registers: [this.#registry] });
    this.#files = counter('dropmesh_watcher_stored_files_total', 'Files that got their receipt.');
    this.#bytes = counter('dropmesh_watcher_stored_bytes_total', 'Bytes of the files that got their receipt.');
  }

  #labelsOf(folder: string): Labels {
    return this.#byFolder ? { folder } : {};
  }

  of(folder: string): FolderMetrics {
    const count = (files: number, bytes: number): void => {
      this.#files.inc(this.#labelsOf(folder), files);
      this.#bytes.inc(this.#labelsOf(folder), bytes);
    };
    count(0, 0);
    this.#reports.set(folder, undefined);
    return { follow: (report) => this.#reports.set(folder, report), stored: (size) => count(1, size) };
  }

  app(access: Access, log: Logger): App {
    return createApp(log).get('/metrics', async (c) => {
      await access.admit(c, { right: 'read' });
      return answerScrape(c, this.#registry, await this.#readings());
    });
  }

  async #readings(): Promise<Reading[]> {
    const folders = await Promise.all(
      [...this.#reports].map(async ([folder, report]) => {
        // A folder that is gone shows as the report's error.
        return {
          labels: this.#labelsOf(folder),
          report: report?.(),
          disk: await statfs(folder).catch(() => undefined),
        };
      }),
    );
    const each = seriesOf(folders, ({ labels }) => labels);
    return [
      [
        'dropmesh_watcher_files',
        'Files in the drop folder.',
        folders.flatMap(({ report = {}, labels }) => filesByState(report, labels)),
      ],
      [
        'dropmesh_watcher_error',
        'Whether the drop folder cannot be used.',
        each(({ report }) => report?.error !== null),
      ],
      [
        'dropmesh_watcher_scan_age_seconds',
        'Time since the last complete scan began.',
        each(({ report }) => report?.scanAgeMs && report.scanAgeMs / 1000),
      ],
      [
        'dropmesh_watcher_free_bytes',
        "Room left on the drop folder's disk.",
        each(({ disk }) => disk && disk.bavail * disk.bsize),
      ],
      [
        'dropmesh_watcher_disk_bytes',
        "Size of the drop folder's disk.",
        each(({ disk }) => disk && disk.blocks * disk.bsize),
      ],
    ];
  }
}
