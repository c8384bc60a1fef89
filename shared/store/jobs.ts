import type { NodeContext } from '../../node/context.ts';
import { limits } from '../base/limits.ts';
import type { Lease } from './lease.ts';
import type { Store } from './store.ts';

/** A stretch of background work under a lease, done in bounded steps. */
export class Shift<L = Lease> {
  /** Set when time ran out before some work did. */
  more = false;
  readonly node: NodeContext;
  readonly lease: L;
  readonly signal: AbortSignal;
  readonly endsAt: number;
  #opened: { store: Store; at: number };

  constructor(
    node: NodeContext,
    store: Store,
    lease: L,
    signal: AbortSignal,
    endsAt = performance.now() + node.settings.tickMs,
  ) {
    this.#opened = { store, at: performance.now() };
    this.node = node;
    this.lease = lease;
    this.signal = signal;
    this.endsAt = endsAt;
  }

  /** Steps in quick succession share one look at the store's identity and clock. */
  async #store(): Promise<Store> {
    if (performance.now() - this.#opened.at > limits.storeViewMs) {
      this.#opened = { store: await this.node.database.open(), at: performance.now() };
    }
    return this.#opened.store;
  }

  /** Repeats `step` while it says that there is more. It runs at least once, so no job starves behind another. */
  async repeat(step: (store: Store) => Promise<boolean>): Promise<void> {
    for (;;) {
      this.signal.throwIfAborted();
      if (!(await step(await this.#store()))) return;
      if (performance.now() < this.endsAt) continue;
      this.more = true;
      return;
    }
  }
}
