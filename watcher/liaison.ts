import { Alarm, pause } from '../shared/alarm.ts';
import { DropmeshError } from '../shared/errors.ts';
import type { Client } from '../shared/http/client.ts';
import { type ServiceClient, serviceClient } from '../shared/http/rpc-client.ts';
import { limits } from '../shared/limits.ts';
import type { Logger } from '../shared/log.ts';
import { type Report, uploadsService } from '../shared/protocol/uploads-service.ts';
import type { WatcherOptions } from './options.ts';
import type { Uplink } from './upload.ts';

const minIntervalMs = 1000;

function ignoreRefusal(error: unknown): undefined {
  if (error instanceof DropmeshError) return undefined;
  throw error;
}

/** The watcher's talk beside the uploads: its report, to the log and to every node, and its withdrawals. */
export class Liaison {
  readonly #uplink: Uplink;
  readonly #client: Client;
  readonly #options: WatcherOptions;
  readonly #log: Logger;
  readonly #report: () => Report;
  readonly #alarm = new Alarm();
  #logged = new Set<string>();
  #sent = { text: '', at: Number.NEGATIVE_INFINITY };

  constructor(uplink: Uplink, client: Client, options: WatcherOptions, log: Logger, report: () => Report) {
    this.#uplink = uplink;
    this.#client = client;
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
      await this.talk();
      const waitMs = this.#uplink.ledger.withdrawals.size > 0 ? minIntervalMs : limits.reportEveryMs;
      await this.#alarm.wait(performance.now() + waitMs, signal);
    }
  }

  #uploads(url: string): ServiceClient<typeof uploadsService> {
    return serviceClient(uploadsService, (call, options) => this.#client.call(url, call, options), {
      signal: this.#uplink.signal,
      timeoutMs: limits.probeMs,
    });
  }

  /** Whatever fails here is tried again the next time. */
  async talk(): Promise<void> {
    const { nodes, ledger } = this.#uplink;
    const report = this.#report();
    this.#logNews(report);
    // The Java system's consumers have no such routes.
    if (this.#options.protocol === 'hex') return;

    const text = JSON.stringify({ ...report, scanAgeMs: report.scanAgeMs === null });
    if (text !== this.#sent.text || performance.now() - this.#sent.at >= limits.reportEveryMs) {
      this.#sent = { text, at: performance.now() };
      const { producer } = this.#options;
      await Promise.all(nodes.urls.map((url) => this.#uploads(url).report({ producer, report }).catch(ignoreRefusal)));
    }
    // A withdrawal is saved first: if the state forgot it, a restart would resume a file that is deleted.
    const withdrawals = [...ledger.withdrawals];
    if (!(await ledger.sync())) return;
    for (const [id, head] of withdrawals) {
      if (!(await this.#uploads(nodes.route().url).withdraw(head).catch(ignoreRefusal))) break;
      ledger.withdrawn(id);
    }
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
