import { statfs } from 'node:fs/promises';
import { Counter } from 'prom-client';
import type { Logger } from '../shared/base/log.ts';
import type { Access } from '../shared/http/server/access.ts';
import { type App, createApp } from '../shared/http/server/app.ts';
import { answerScrape, filesByState, processRegistry, type Reading } from '../shared/metrics/scrape.ts';
import type { Report } from '../shared/protocol/uploads-service.ts';

/** The watcher's own /metrics, which a site can read while its link to the mesh is down. */
export class WatcherMetrics {
  readonly #registry = processRegistry();
  readonly #folder: string;
  readonly #files = this.#counter('dropmesh_watcher_stored_files_total', 'Files that got their receipt.');
  readonly #bytes = this.#counter('dropmesh_watcher_stored_bytes_total', 'Bytes of the files that got their receipt.');
  #report: (() => Report) | undefined;

  constructor(folder: string) {
    this.#folder = folder;
  }

  #counter(name: string, help: string): Counter {
    return new Counter({ name, help, registers: [this.#registry] });
  }

  follow(report: () => Report): void {
    this.#report = report;
  }

  stored(size: number): void {
    this.#files.inc();
    this.#bytes.inc(size);
  }

  app(access: Access, log: Logger): App {
    return createApp(log).get('/metrics', async (c) => {
      await access.admit(c, { right: 'read' });
      return answerScrape(c, this.#registry, await this.#readings());
    });
  }

  async #readings(): Promise<Reading[]> {
    const report = this.#report?.();
    if (!report) return [];
    // A folder that is gone shows as the report's error.
    const disk = await statfs(this.#folder).catch(() => undefined);
    const { scanAgeMs, error } = report;
    return [
      ['dropmesh_watcher_files', 'Files in the drop folder.', filesByState(report)],
      ['dropmesh_watcher_error', 'Whether the drop folder cannot be used.', error !== null],
      [
        'dropmesh_watcher_scan_age_seconds',
        'Time since the last complete scan began.',
        scanAgeMs === null ? undefined : scanAgeMs / 1000,
      ],
      ['dropmesh_watcher_free_bytes', "Room left on the drop folder's disk.", disk && disk.bavail * disk.bsize],
      ['dropmesh_watcher_disk_bytes', "Size of the drop folder's disk.", disk && disk.blocks * disk.bsize],
    ];
  }
}
