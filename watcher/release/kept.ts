import { chunk, groupBy } from '../../shared/base/arrays.ts';
import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { backoffMs, pause } from '../../shared/base/time.ts';
import { fileId } from '../../shared/protocol/file.ts';
import type { Context } from '../context.ts';
import { asFailure } from '../send/nodes.ts';
import { jobsOf } from '../send/sender.ts';
import { Upload, type UploadResult } from '../send/upload.ts';
import type { Drop } from '../state/drop.ts';

export const deletedReason = 'it was deleted from the mesh, so this is the only copy; touch it to send it again';

/** The drops with a receipt, by producer: a start under another --name finds the earlier one's files. */
function storedByProducer(drops: Drop[]): Iterable<Drop[]> {
  const stored = drops.filter(({ record }) => record.receipt);
  return groupBy(stored, ({ record }) => record.producer).values();
}

/** Asks the mesh whether it still has the sources that --keep leaves in place. */
export class KeptCheck {
  /** When the last round that got all its answers began, on the monotonic clock. */
  checkedAt: number | undefined;
  readonly isNeeded: boolean;
  readonly #context: Context;

  constructor(context: Context) {
    // The hex protocol has no way to ask.
    this.isNeeded = context.options.keep && context.options.protocol !== 'hex';
    this.#context = context;
  }

  /** Resolves with the failure if no node answers. */
  async round(): Promise<DropmeshError | undefined> {
    const startedAt = performance.now();
    try {
      for (const drops of storedByProducer([...this.#context.state.inFolder.values()]))
        for (const some of chunk(drops, limits.passFiles)) await this.#check(some);
    } catch (error) {
      return asFailure(error);
    }
    this.checkedAt = startedAt;
  }

  /** For --once, which has no later round. A check gets as many attempts as a send. */
  async lastRound(): Promise<void> {
    const { state, signal } = this.#context;
    const mayPass = ({ keptProblem }: Drop): boolean => keptProblem !== undefined && keptProblem !== deletedReason;
    for (let attempts = 1; ; attempts++) {
      const failed = (await this.round()) || [...state.inFolder.values()].some(mayPass);
      if (!failed || attempts === limits.onceAttempts) return;
      await pause(backoffMs(attempts), signal);
    }
  }

  /** A source that was kept has a new receipt now, but from nodes that may not have heard of its deletion yet. */
  async vetoDeleted(results: Map<Drop, UploadResult>): Promise<void> {
    if (this.#context.options.protocol === 'hex') return;
    for (const drops of storedByProducer([...results.keys()].filter((drop) => typeof results.get(drop) === 'number'))) {
      const answer = await this.#ask(drops).catch(asFailure);
      if (answer instanceof Error) for (const drop of drops) results.set(drop, answer);
      else for (const drop of answer.deleted) results.set(drop, new DropmeshError('deleted', deletedReason));
    }
  }

  async #ask(drops: Drop[]): Promise<Record<'deleted' | 'short', Set<Drop>>> {
    const { nodes, state, uploads, options } = this.#context;
    const ids = drops.map(({ record }) => fileId(record));
    const question = {
      producer: drops[0]?.record.producer ?? '',
      files: drops.map(({ record }): [string, number] => [record.filename, record.timestamp]),
      copies: options.copies ?? state.majority,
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
    for (const drop of drops)
      if (!short.has(drop)) drop.note({ keptProblem: deleted.has(drop) ? deletedReason : undefined });
    // Asking for a new receipt also sends again whatever the mesh has lost.
    for (const job of jobsOf([...short], this.#context.window)) {
      const kept = job.filter(({ stage }) => stage === 'stored' || stage === 'held');
      for (const [drop, result] of await new Upload(this.#context, 0).run(kept))
        drop.note({ keptProblem: problemOf(result) });
    }
  }
}

function problemOf(result: UploadResult): string | undefined {
  if (typeof result === 'number') return undefined;
  return result.code === 'deleted' ? deletedReason : `the mesh does not confirm it: ${result.message}`;
}
