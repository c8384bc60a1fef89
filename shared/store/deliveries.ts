import { groupBy, idsOf } from '../base/arrays.ts';
import type { Part } from '../protocol/fragment.ts';
import type { Holder, Outcome, Reply } from '../protocol/reply.ts';
import { core } from './collections.ts';
import { recordConflicts, recordNews } from './holders.ts';
import { fragmentKey } from './keys.ts';
import type { Store } from './store.ts';
import type { Deletion } from './tombstones.ts';
import { writeTombstones } from './tombstones.ts';

export function tookFragment({ error, refused }: Outcome, index: number): boolean {
  if (error?.code === 'conflict') return refused !== undefined && !refused.includes(index);
  return error?.code !== 'deleted';
}

function keysOf(parts: Part[]): string[] {
  return parts.flatMap(({ id, fragments }) => fragments.map(({ index }) => fragmentKey(id, index)));
}

/** Gathers what peers did with the fragments of one request, and records it in a few writes. */
export class Deliveries {
  /** How many fragments were taken, counted once for each peer. */
  sent = 0;
  readonly #fragments = new Map<string, { took: string[]; settled: string[] }>();
  readonly #holders = new Map<string, Holder[]>();
  readonly #conflicts: { id: string; peer: string }[] = [];
  readonly #deleted: Deletion[] = [];
  readonly #presumed = new Map<string, Set<Part>>();

  /** Fragments that were kept from ticks for this request, which recording hands back to them. */
  reserved(parts: Part[]): void {
    for (const key of keysOf(parts)) this.#fragment(key);
  }

  /** Whole files that were kept out of the peer's backlog. Recording puts in those that did not reach it. */
  presumed(peer: string, parts: Part[]): void {
    this.#presumed.set(peer, new Set(parts));
  }

  #fragment(key: string): { took: string[]; settled: string[] } {
    const state = this.#fragments.get(key) ?? { took: [], settled: [] };
    this.#fragments.set(key, state);
    return state;
  }

  /** What a peer refused leaves the backlog too: sending it again would change nothing. */
  add(peer: string, parts: Part[], { storeId, files }: Reply): void {
    const holder = { node: peer, storeId };
    parts.forEach((part, position) => {
      const { id, head, fragments } = part;
      const outcome = files[position] as Outcome;
      const asPresumed = this.#presumed.get(peer)?.delete(part) && outcome.receipt;
      for (const { index } of asPresumed ? [] : fragments) {
        const state = this.#fragment(fragmentKey(id, index));
        state.settled.push(peer);
        if (!tookFragment(outcome, index)) continue;
        state.took.push(peer);
        this.sent++;
      }
      if (outcome.receipt) this.#holders.set(id, [...(this.#holders.get(id) ?? []), holder]);
      if (outcome.error?.code === 'conflict') this.#conflicts.push({ id, peer });
      if (outcome.error?.code === 'deleted') this.#deleted.push({ head });
    });
  }

  /** For fragments that cannot be sent at all. The peer fetches those from another store. */
  giveUp(peer: string, keys: string[]): void {
    for (const key of keys) this.#fragment(key).settled.push(peer);
  }

  async record(store: Store): Promise<void> {
    await writeTombstones(store, this.#deleted);
    for (const [peer, parts] of this.#presumed) {
      const filter = { _id: { $in: keysOf([...parts]) } };
      if (parts.size > 0)
        await store[core].fragments.updateMany(filter, { $addToSet: { pending: peer } }, store.lazily);
    }
    for (const [peer, group] of groupBy(this.#conflicts, (conflict) => conflict.peer)) {
      await recordConflicts(store, idsOf(group), peer, true);
    }
    for (const group of groupBy(this.#fragments, ([, state]) => JSON.stringify(state)).values()) {
      const [[, { took, settled }]] = group;
      await store[core].fragments.updateMany(
        { _id: { $in: group.map(([key]) => key) } },
        { $addToSet: { instancesSynced: { $each: took } }, $pullAll: { pending: settled }, $unset: { notBefore: 1 } },
        store.lazily,
      );
    }
    for (const group of groupBy(this.#holders, ([, holders]) => JSON.stringify(holders)).values()) {
      const [[, holders]] = group;
      const news = { holding: holders.map(({ storeId }) => storeId), told: holders.map(({ node }) => node) };
      await recordNews(
        store,
        group.map(([id]) => id),
        'complete',
        news,
      );
    }
  }
}
