import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { Alarm, pause } from '../shared/base/alarm.ts';
import { DropmeshError } from '../shared/base/errors.ts';
import { limits } from '../shared/base/limits.ts';
import type { Logger } from '../shared/base/log.ts';
import type { Report } from '../shared/protocol/uploads-service.ts';
import type { WatcherOptions } from './options.ts';
import type { Uplink } from './send/upload.ts';

const minIntervalMs = 1000;

/** Gives the watcher's report to its log and to every node. */
export class Reporter {
  readonly #uplink: Uplink;
  readonly #root: string;
  readonly #options: WatcherOptions;
  readonly #log: Logger;
  readonly #report: () => Report;
  readonly #alarm = new Alarm();
  readonly #start = { id: randomUUID(), at: performance.now() };
  #logged = new Set<string>();
  #sent = { text: '', at: Number.NEGATIVE_INFINITY, revision: 0 };

  constructor(uplink: Uplink, root: string, options: WatcherOptions, log: Logger, report: () => Report) {
    this.#uplink = uplink;
    this.#root = root;
    this.#options = options;
    this.#log = log;
    this.#report = report;
  }

  nudge(): void {
    this.#alarm.ring();
  }

  async run(): Promise<void> {
    const { signal } = this.#uplink;
    while (!signal.aborted) {
      await pause(minIntervalMs, signal);
      if (!signal.aborted) await this.tell(false);
      await this.#alarm.wait(performance.now() + limits.reportEveryMs, signal);
    }
  }

  /** A report that a node misses is made up for by the next. */
  async tell(stopped: boolean): Promise<void> {
    const { nodes, ledger, uploads } = this.#uplink;
    const { producer, protocol, once } = this.#options;
    // Without a watcher that goes on scanning, no scan speaks for the folder. A node of any release understands that.
    const report = { ...this.#report(), ...((stopped || once) && { scanAgeMs: null }) };
    this.#logNews(report);
    // The Java system's consumers have no such routes.
    if (protocol === 'hex') return;

    const text = JSON.stringify({ ...report, scanAgeMs: report.scanAgeMs === null, stopped });
    if (text === this.#sent.text && performance.now() - this.#sent.at < limits.reportEveryMs) return;
    const revision = this.#sent.revision + Number(text !== this.#sent.text);
    this.#sent = { text, at: performance.now(), revision };
    const uptimeMs = Math.round(performance.now() - this.#start.at);
    const from = { host: hostname(), path: this.#root, startId: this.#start.id, revision, uptimeMs, stopped };
    const after = ledger.noteReport(from.startId, revision);
    await ledger.sync();
    // The watcher's own signal has aborted by the time of its last report.
    const call = stopped ? { timeoutMs: limits.briefMs, signal: undefined } : { timeoutMs: limits.probeMs };
    const ignoreRefusal = (error: unknown): unknown => error instanceof DropmeshError || Promise.reject(error);
    await Promise.all(
      nodes.urls.map((url) => uploads(url).report({ producer, report, from, after }, call).catch(ignoreRefusal)),
    );
  }

  /** Each problem is logged when it first shows, not for as long as it lasts. */
  #logNews({ error, problems }: Report): void {
    const current = new Set<string>();
    const isNew = (text: string): boolean => current.add(text) && !this.#logged.has(text);
    if (error && isNew(error)) this.#log.error(error);
    for (const { filename, state, reason } of problems) {
      if (isNew(`${filename}\0${reason}`))
        this.#log[state === 'waiting' ? 'debug' : 'warn']({ filename }, `${state}: ${reason}`);
    }
    this.#logged = current;
  }
}
