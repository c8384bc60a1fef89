import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { limits } from '../shared/base/limits.ts';
import type { Report } from '../shared/protocol/uploads-service.ts';
import type { Context } from './context.ts';
import { asFailure } from './send/nodes.ts';

/** Gives the watcher's report to its log and to every node. */
export class ReportSender {
  readonly #context: Context;
  readonly #start = { id: randomUUID(), at: performance.now() };
  #logged = new Set<string>();
  #sent = { text: '', at: Number.NEGATIVE_INFINITY, revision: 0 };

  constructor(context: Context) {
    this.#context = context;
  }

  /** A report that a node misses is made up for by the next. */
  async send(latest: Report, stopped: boolean): Promise<void> {
    const { nodes, state, stateFolder, uploads, options } = this.#context;
    const { producer, protocol, once } = options;
    // Once scanning ends, new files would go unseen. A null scan age tells that to a node of any release.
    const report = { ...latest, ...((stopped || once) && { scanAgeMs: null }) };
    this.#logNews(report);
    // The Java system's consumers have no such routes.
    if (protocol === 'hex') return;

    const text = JSON.stringify({ ...report, scanAgeMs: report.scanAgeMs === null, stopped });
    if (text === this.#sent.text && performance.now() - this.#sent.at < limits.reportEveryMs) return;
    const revision = this.#sent.revision + Number(text !== this.#sent.text);
    this.#sent = { text, at: performance.now(), revision };
    const uptimeMs = Math.round(performance.now() - this.#start.at);
    const from = { host: hostname(), path: stateFolder.root, startId: this.#start.id, revision, uptimeMs, stopped };
    const after = state.noteReport(from.startId, revision);
    await state.sync();
    // The watcher's own signal has aborted by the time of its last report.
    const call = stopped ? { timeoutMs: limits.briefMs, signal: undefined } : { timeoutMs: limits.probeMs };
    await Promise.all(
      nodes.urls.map((url) => uploads(url).report({ producer, report, from, after }, call).catch(asFailure)),
    );
  }

  /** Each problem is logged when it first shows, not for as long as it lasts. */
  #logNews({ error, problems }: Report): void {
    const { log } = this.#context;
    const current = new Set<string>();
    const isNew = (text: string): boolean => current.add(text) && !this.#logged.has(text);
    if (error && isNew(error)) log.error(error);
    for (const { filename, state, reason } of problems) {
      if (isNew(`${filename}\0${reason}`))
        log[state === 'waiting' ? 'debug' : 'warn']({ filename }, `${state}: ${reason}`);
    }
    this.#logged = current;
  }
}
