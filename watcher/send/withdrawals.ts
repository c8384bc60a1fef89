import { backoffMs } from '../../shared/base/time.ts';
import { isSilence } from '../../shared/http/client/client.ts';
import type { FileHead } from '../../shared/protocol/file.ts';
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
    const { state, log } = this.#context;
    const due = [...state.withdrawals].filter(([id]) => (this.#refused.get(id)?.dueAt ?? 0) <= performance.now());
    // A withdrawal is saved first: if the state forgot it, a restart would resume a file that is deleted.
    if (due.length === 0 || !(await state.sync())) return;
    for (const [id, head] of due) {
      try {
        if (await this.#mustAskAgain(head)) this.#putOff(id);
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

  /** A node of the first release does not say, and its answer may rest on one store. So the next node is asked too. */
  async #mustAskAgain(head: FileHead): Promise<boolean> {
    const { nodes, uploads } = this.#context;
    let { url } = nodes.route();
    for (const _ of nodes.urls) {
      const { askAgain } = await uploads(url).withdraw(head);
      if (askAgain !== undefined) return askAgain;
      url = nodes.after(url);
    }
    return false;
  }

  #putOff(id: string): number {
    const count = (this.#refused.get(id)?.count ?? 0) + 1;
    this.#refused.set(id, { count, dueAt: performance.now() + backoffMs(count) });
    return count;
  }
}
