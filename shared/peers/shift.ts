import type { NodeContext } from '../node.ts';
import type { Lease } from '../store/lease.ts';
import type { Store } from '../store/store.ts';

/** A stretch of background work under a lease, done in bounded steps. */
export class Shift {
  /** Set when time ran out before some work did. */
  more = false;
  readonly node: NodeContext;
  readonly lease: Lease;
  readonly signal: AbortSignal;
  readonly endsAt: number;

  constructor(node: NodeContext, lease: Lease, signal: AbortSignal, endsAt = performance.now() + node.settings.tickMs) {
    this.node = node;
    this.lease = lease;
    this.signal = signal;
    this.endsAt = endsAt;
  }

  /** Repeats `step` while it says that there is more. It runs at least once, so no job starves behind another. */
  async repeat(step: (store: Store) => Promise<boolean>): Promise<void> {
    for (;;) {
      this.signal.throwIfAborted();
      if (!(await step(await this.node.database.open()))) return;
      if (performance.now() < this.endsAt) continue;
      this.more = true;
      return;
    }
  }
}
