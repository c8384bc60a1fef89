import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { TimeSlice } from '../../shared/base/time-slice.ts';
import type { ServiceClient } from '../../shared/http/client/rpc.ts';
import type { Pacer } from '../../shared/http/client/transport.ts';
import { Cutter } from '../../shared/protocol/cutter.ts';
import { type Part, pack, packedBytesOf } from '../../shared/protocol/fragment.ts';
import { indexesIn, type Range } from '../../shared/protocol/ranges.ts';
import type { Outcome } from '../../shared/protocol/reply.ts';
import type { uploadsService } from '../../shared/protocol/uploads-service.ts';
import { Source } from '../scan/source.ts';
import { type Drop, identityOf, totalOf } from '../state/drop.ts';
import type { Ledger } from '../state/state.ts';
import type { Nodes, Route } from './nodes.ts';
import { Passes } from './passes.ts';
import type { Window } from './window.ts';
import type { Wire } from './wire.ts';

/** All that it takes to reach the mesh. */
export interface Uplink {
  ledger: Ledger;
  nodes: Nodes;
  window: Window;
  wire: Wire;
  /** A producer's other calls, to the node at this URL. */
  uploads(url: string): ServiceClient<typeof uploadsService>;
  pacer: Pacer | undefined;
  signal: AbortSignal;
}

/** How many distinct stores gave the receipt, or why there is none. */
export type Verdict = number | DropmeshError;

interface Item extends Pick<Part, 'id' | 'head'> {
  drop: Drop;
  /** What the node last said it lacks, and how much it has pushed to its peers: both guard against going in circles. */
  lacked?: string;
  pushed: number;
}

/** True if that voids OKs: those of a node that has failed say nothing about the next, and its store may be gone. */
function assign({ record }: Drop, url: string): boolean {
  const voided = record.node !== url && record.sent !== undefined;
  if (voided) record.sent = undefined;
  record.node = url;
  return voided;
}

/** One attempt to get receipts for some drops: a pass's worth of small ones, or one large one. */
export class Upload {
  readonly #uplink: Uplink;
  readonly #route: Route;
  readonly #passes: Passes;
  readonly #items = new Map<string, Item>();
  readonly #verdicts = new Map<Drop, Verdict>();
  readonly #slice = new TimeSlice();

  constructor(uplink: Uplink, route: Route, priority: number) {
    this.#uplink = uplink;
    this.#route = route;
    this.#passes = new Passes(uplink.window, priority, (parts) => this.#deliver(parts));
  }

  /** A drop that was read before costs only its manifest, and whatever the node then says it lacks. */
  async run(drops: Drop[]): Promise<Map<Drop, Verdict>> {
    try {
      for (const drop of drops) {
        if (drop.manifest) this.#enlist(drop);
        else await this.#withSource(drop, (source) => this.#readThrough(drop, source));
      }
      while (this.#items.size > 0) {
        const items = [...this.#items.values()];
        const outcomes = await this.#passes.finish(
          items.map(({ id, head, drop }) => ({ id, head, manifest: drop.manifest })),
        );
        for (const item of items) await this.#consider(item, outcomes.get(item.id) as Outcome);
      }
    } catch (error) {
      if (!(error instanceof DropmeshError)) throw error;
      for (const drop of drops.filter((drop) => !this.#verdicts.has(drop))) {
        this.#verdicts.set(drop, error);
        // A gateway, or a node of the first release, refuses a whole pass for one file's sake.
        drop.alone ||= hasCode(error, 'too_large', 'bad_batch', 'bad_index', 'bad_checksum', 'forbidden');
      }
    } finally {
      await this.#passes.landed();
    }
    for (const [drop, verdict] of this.#verdicts) {
      const short = typeof verdict !== 'number' && hasCode(verdict, 'short_of_copies', 'too_large');
      // The node may be the one that is cut off, or have a lower --max-fragment, so the next attempt goes to another.
      assign(drop, short ? this.#uplink.nodes.after(this.#route.url) : this.#route.url);
      // No node can name the gaps that a lost pass left in a bare file, so it is read again.
      if (drop.record.bare && typeof verdict !== 'number')
        Object.assign(drop, { reading: undefined, manifest: drop.record.receipt });
    }
    return this.#verdicts;
  }

  #enlist(drop: Drop): Item {
    const { id, head } = identityOf(drop.record);
    const item = { id, head, drop, pushed: 0 };
    this.#items.set(id, item);
    return item;
  }

  #conclude(drop: Drop, verdict: Verdict, id = identityOf(drop.record).id): void {
    this.#verdicts.set(drop, verdict);
    this.#items.delete(id);
    this.#passes.discard(id);
  }

  /** Trouble with one source ends that drop's attempt, and no other's. */
  async #withSource(drop: Drop, use: (source: Source) => Promise<void>): Promise<void> {
    let source: Source | undefined;
    try {
      source = new Source(this.#uplink.ledger.pathOf(drop), drop.record.stamp);
      await use(source);
    } catch (error) {
      if (!(error instanceof DropmeshError) || !error.code.startsWith('source_')) throw error;
      this.#conclude(drop, error);
    } finally {
      source?.close();
    }
  }

  async #queue({ id, head }: Item, index: number, plain: Buffer, checksum?: string): Promise<void> {
    const fragment = pack(id, index, plain, checksum, !head.bare);
    if (this.#passes.isFullFor(fragment)) await this.#passes.send();
    this.#passes.add({ id, head }, fragment);
  }

  async #readThrough(drop: Drop, source: Source): Promise<void> {
    const { record } = drop;
    if (totalOf(record) > limits.fileFragments) {
      throw new DropmeshError('source_stuck', `it needs over ${limits.fileFragments} fragments: raise --fragment-size`);
    }
    // After a crash the source is only hashed. Its manifest then has the node say what is left to send.
    const resumed = drop.begun && !drop.reading;
    assign(drop, this.#route.url);
    const sent = record.bare ? (record.sent ?? 0) : resumed ? totalOf(record) : 0;
    if (!drop.begun) this.#uplink.ledger.begin(drop);
    const item = this.#enlist(drop);
    drop.reading ??= new Cutter(item.head.total);
    const { reading } = drop;
    while (reading.next <= item.head.total) {
      if (this.#passes.refused.has(item.id)) return;
      if (this.#slice.isOver) await this.#slice.yield(this.#uplink.signal);
      const index = reading.next;
      const plain = source.read(index, record.fragmentSize);
      const checksum = reading.add(plain);
      if (index > sent) await this.#queue(item, index, plain, checksum);
    }
    drop.manifest = reading.finish(Math.round(record.stamp.mtimeMs));
    drop.reading = undefined;
  }

  async #sendMissing(item: Item, missing: Range[], source: Source): Promise<void> {
    for (const index of indexesIn(missing)) {
      if (index > item.head.total || this.#passes.refused.has(item.id)) return;
      if (this.#slice.isOver) await this.#slice.yield(this.#uplink.signal);
      await this.#queue(item, index, source.read(index, item.drop.record.fragmentSize));
    }
  }

  async #consider(item: Item, { receipt, error, missing, pushed }: Outcome): Promise<void> {
    const { drop, id, head } = item;
    if (receipt) return this.#conclude(drop, Math.max(receipt.stores.length, 1), id);
    const lacked = JSON.stringify([this.#route.url, missing]);
    if (missing?.length && lacked !== item.lacked) {
      item.lacked = lacked;
      return this.#withSource(drop, (source) => this.#sendMissing(item, missing, source));
    }
    item.pushed += pushed ?? 0;
    if (pushed && item.pushed <= head.total * limits.copies) return;
    this.#conclude(
      drop,
      new DropmeshError(error?.code ?? 'bad_reply', error?.message ?? 'the node gave no receipt'),
      id,
    );
  }

  async #deliver(parts: Part[]): Promise<Outcome[]> {
    const { ledger, nodes, window, wire, pacer, signal } = this.#uplink;
    // Before any byte leaves: a restart must know this file's timestamp, or it would store the file twice.
    await ledger.sync();
    const bytes = packedBytesOf(parts);
    const outcomes = await nodes.call(this.#route, (url) =>
      window.time(bytes, (timeoutMs) => wire(url, parts, { timeoutMs, pacer, signal })),
    );
    parts.forEach(({ id, fragments }, i) => {
      const drop = this.#items.get(id)?.drop;
      if (!drop || outcomes[i]?.error || fragments.length === 0) return;
      drop.failures = 0;
      drop.problem = undefined;
      const { record } = drop;
      if (record.node === this.#route.url && !record.bare) return;
      if (assign(drop, this.#route.url))
        throw new DropmeshError('incomplete', 'its node failed, so it starts over on the next');
      if (record.bare) record.sent = fragments.at(-1)?.index;
      ledger.save(drop);
    });
    return outcomes;
  }
}
