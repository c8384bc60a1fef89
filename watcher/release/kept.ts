import { pause } from '../../shared/base/alarm.ts';
import { chunk, groupBy } from '../../shared/base/arrays.ts';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { fileId } from '../../shared/protocol/file.ts';
import type { WatcherOptions } from '../options.ts';
import { jobsOf } from '../send/sender.ts';
import { type Uplink, Upload, type Verdict } from '../send/upload.ts';
import type { Drop } from '../state/drop.ts';

export const deletedReason = 'it was deleted from the mesh, so this is the only copy; touch it to send it again';

/** Asks the mesh again and again whether it still has the sources that --keep leaves in place. */
export class KeptCheck {
  /** When the last round that got all its answers began, on the monotonic clock. */
  checkedAt: number | undefined;
  readonly #uplink: Uplink;
  readonly #options: WatcherOptions;
  readonly #onChange: () => void;

  constructor(uplink: Uplink, options: WatcherOptions, onChange: () => void) {
    this.#uplink = uplink;
    this.#options = options;
    this.#onChange = onChange;
  }

  /** The hex protocol has no way to ask. */
  get isNeeded(): boolean {
    return this.#options.keep && this.#options.protocol !== 'hex';
  }

  async run(): Promise<void> {
    const { signal } = this.#uplink;
    while (this.isNeeded && !signal.aborted) {
      const startedAt = performance.now();
      const answered = await this.round();
      // Many files get a tenth of the time.
      const restMs = answered ? 9 * (performance.now() - startedAt) : 0;
      await pause(Math.max(restMs, Math.min(this.#options.rescanMs, limits.reportEveryMs)), signal);
    }
  }

  /** Resolves with false if no node answers. */
  async round(): Promise<boolean> {
    const startedAt = performance.now();
    const kept = [...this.#uplink.ledger.inFolder.values()].filter(({ record }) => record.receipt);
    try {
      // A start under another --name finds the earlier one's files.
      for (const drops of groupBy(kept, ({ record }) => record.producer).values())
        for (const some of chunk(drops, limits.passFiles)) await this.#check(some);
    } catch (error) {
      if (!(error instanceof DropmeshError)) throw error;
      return false;
    }
    this.checkedAt = startedAt;
    this.#onChange();
    return true;
  }

  /** A source that was kept has a new receipt now, but from nodes that may not have heard of its deletion yet. */
  async vetoDeleted(verdicts: Map<Drop, Verdict>): Promise<void> {
    const renewed = [...verdicts.keys()].filter(
      (drop) => drop.record.receipt && typeof verdicts.get(drop) === 'number',
    );
    if (this.#options.protocol === 'hex') return;
    for (const drops of groupBy(renewed, ({ record }) => record.producer).values()) {
      try {
        const { deleted } = await this.#ask(drops);
        for (const drop of deleted) verdicts.set(drop, new DropmeshError('deleted', deletedReason));
      } catch (error) {
        if (!(error instanceof DropmeshError)) throw error;
        for (const drop of drops) verdicts.set(drop, error);
      }
    }
  }

  async #ask(drops: Drop[]): Promise<Record<'deleted' | 'short', Set<Drop>>> {
    const { nodes, ledger, uploads } = this.#uplink;
    const ids = drops.map(({ record }) => fileId(record));
    const question = {
      producer: drops[0]?.record.producer ?? '',
      files: drops.map(({ record }): [string, number] => [record.filename, record.timestamp]),
      copies: this.#options.copies ?? ledger.majority,
    };
    const answer = await nodes.call(nodes.route(), (url) =>
      uploads(url)
        .check(question)
        // A node of the first release cannot say, but it can give receipts.
        .catch((error) => (hasCode(error, 'unknown_method') ? { deleted: [], short: ids } : Promise.reject(error))),
    );
    const among = (named: Set<string>): Set<Drop> => new Set(drops.filter((_, i) => named.has(ids[i] as string)));
    return { deleted: among(new Set(answer.deleted)), short: among(new Set(answer.short)) };
  }

  async #check(drops: Drop[]): Promise<void> {
    const { deleted, short } = await this.#ask(drops);
    for (const drop of drops) if (!short.has(drop)) drop.doubt = deleted.has(drop) ? deletedReason : undefined;
    for (const job of short.size > 0 ? jobsOf([...short], this.#uplink) : []) await this.#renew(job);
  }

  /** Asks for new receipts, which also sends again whatever the mesh has lost. */
  async #renew(job: Drop[]): Promise<void> {
    const { nodes, ledger } = this.#uplink;
    const drops = job.filter((drop) => ledger.drops.has(drop) && drop.record.receipt);
    for (const [drop, verdict] of await new Upload(this.#uplink, nodes.route(), 0).run(drops)) {
      if (typeof verdict === 'number') drop.doubt = undefined;
      else drop.doubt = verdict.code === 'deleted' ? deletedReason : `the mesh does not confirm it: ${verdict.message}`;
    }
  }
}
