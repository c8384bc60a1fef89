import { backoffMs } from '../../shared/base/time.ts';
import { isSilence } from '../../shared/http/client/client.ts';
import type { Context } from '../context.ts';
import { asFailure } from './nodes.ts';

/** Has the mesh delete the unfinished uploads that will never be finished. */
export class Withdrawals {
  readonly #context: Context;
  /** By id: how often a node has refused it or put it off, and when to ask again. */
  readonly #refused = new Map<string, { count: number; dueAt: number }>();

  constructor(context: Context) {
    this.#context = context;
  }

  /** One that is refused waits for a later round, and holds up no other. */
  async round(): Promise<void> {
    const { nodes, state, uploads, log } = this.#context;
    const due = [...state.withdrawals].filter(([id]) => (this.#refused.get(id)?.dueAt ?? 0) <= performance.now());
    // A withdrawal is saved first: if the state forgot it, a restart would resume a file that is deleted.
    if (due.length === 0 || !(await state.sync())) return;
    for (const [id, head] of due) {
      try {
        if ((await uploads(nodes.route().url).withdraw(head)).askAgain) this.#putOff(id);
        else {
          state.withdrawn(id);
          this.#refused.delete(id);
        }
      } catch (thrown) {
        const error = asFailure(thrown);
        const count = this.#putOff(id);
        if (isSilence(error)) return;
        if (count === 1) log.warn({ filename: head.filename }, `an unfinished upload stays for now: ${error.message}`);
      }
    }
  }

  #putOff(id: string): number {
    const count = (this.#refused.get(id)?.count ?? 0) + 1;
    this.#refused.set(id, { count, dueAt: performance.now() + backoffMs(count) });
    return count;
  }
}
