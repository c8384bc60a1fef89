import { randomUUID } from 'node:crypto';
import { messageOf } from '../base/errors.ts';
import { grouped } from '../base/group-commit.ts';
import { limits } from '../base/limits.ts';
import { counted } from '../base/text.ts';
import type { Uses } from '../mesh/context.ts';
import type { Actor } from '../protocol/audit.ts';
import type { FileMention } from '../protocol/status.ts';
import type { AuditEntry, Download } from '../store/audit.ts';
import { auditDownloads, auditRefusals, hourMs } from '../store/audit.ts';

export interface AuditContext {
  audit: AuditLog;
}

/** Like refusals within one hour. */
interface Refusals {
  id: string;
  entry: AuditEntry;
  unsaved: number;
  unlogged: number;
  loggedAt: number;
}

/**
 * The audit's rows for downloads and refusals, which no request waits for. They gather for a moment, and so share
 * their writes. All other rows are written by their requests.
 */
export class AuditLog {
  readonly #node: Uses<'database' | 'log' | 'metrics'>;
  readonly #downloads: Download[] = [];
  readonly #refusals = new Map<string, Refusals>();
  readonly #unsaved = new Set<Refusals>();
  #hourBegan = -Infinity;
  #timer: NodeJS.Timeout | undefined;

  /** Resolves once all that was noted before is in the store, or has been given up. */
  readonly flush = grouped<void, void>(() => this.#write());

  constructor(node: Uses<'database' | 'log' | 'metrics'>) {
    this.#node = node;
  }

  noteDownload(download: Download): void {
    this.#downloads.push({ ...download, at: this.#node.database.now });
    this.#flushSoon();
  }

  /** However many come, they make a bounded number of rows in an hour, and of log lines in a minute. */
  noteRefusal(actor: Actor, detail: string, file?: FileMention): void {
    const now = performance.now();
    if (now - this.#hourBegan > hourMs) {
      this.#refusals.clear();
      this.#hourBegan = now;
    }
    let entry: AuditEntry = { actor, action: 'denied', detail, file };
    if (!this.#refusals.has(JSON.stringify(entry)) && this.#refusals.size >= limits.refusalKinds)
      entry = { actor: { key: null, address: null }, action: 'denied', detail: 'too many kinds of request to list' };
    const kind = JSON.stringify(entry);
    const like = this.#refusals.get(kind) ?? {
      id: randomUUID(),
      entry: { ...entry, at: this.#node.database.now },
      unsaved: 0,
      unlogged: 0,
      loggedAt: -Infinity,
    };
    this.#refusals.set(kind, like);
    this.#unsaved.add(like);
    like.unsaved++;
    like.unlogged++;
    this.#node.metrics.refusals.inc();
    if (now - like.loggedAt > limits.refusalLogMs) {
      this.#node.log.warn({ ...entry.actor, count: like.unlogged }, `refused ${entry.detail}`);
      Object.assign(like, { unlogged: 0, loggedAt: now });
    }
    this.#flushSoon();
  }

  #flushSoon(): void {
    this.#timer ??= setTimeout(this.flush, limits.auditGatherMs).unref();
  }

  async #write(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const downloads = this.#downloads.splice(0);
    const refusals = [...this.#unsaved].map(({ id, entry, unsaved }): [string, AuditEntry, number] => [
      id,
      entry,
      unsaved,
    ]);
    for (const like of this.#unsaved) like.unsaved = 0;
    this.#unsaved.clear();
    if (downloads.length + refusals.length === 0) return;
    try {
      const store = await this.#node.database.open();
      await auditDownloads(store, downloads);
      await auditRefusals(store, refusals);
    } catch (error) {
      this.#node.metrics.auditLosses.inc(downloads.length + refusals.length);
      // Refusals are in the log already.
      if (downloads.length > 0)
        this.#node.log.warn(`the audit has lost ${counted(downloads.length, 'download')}: ${messageOf(error)}`);
    }
  }
}
