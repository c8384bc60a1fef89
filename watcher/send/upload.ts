import { DropmeshError, hasCode } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { TimeSlice } from '../../shared/base/time.ts';
import { type Part, pack, packedBytesOf } from '../../shared/protocol/fragment.ts';
import { indexesIn, type Range } from '../../shared/protocol/ranges.ts';
import type { Outcome } from '../../shared/protocol/reply.ts';
import type { Context } from '../context.ts';
import { SourceReader } from '../scan/source.ts';
import { type Drop, type Identity, identityOf, totalOf } from '../state/drop.ts';
import { asFailure, type Route } from './nodes.ts';
import { Passes } from './passes.ts';

/** How many distinct stores gave the receipt, or why there is none. */
export type UploadResult = number | DropmeshError;

interface Item extends Identity {
  drop: Drop;
  /** What the node last said it lacks, and how much it has pushed to its peers: both guard against going in circles. */
  lacked?: string;
  pushed: number;
}

/** One attempt to get receipts for some drops: a pass's worth of small ones, or one large one. */
export class Upload {
  readonly #context: Context;
  readonly #route: Route;
  readonly #passes: Passes;
  readonly #items = new Map<string, Item>();
  readonly #results = new Map<Drop, UploadResult>();
  readonly #slice = new TimeSlice();

  constructor(context: Context, priority: number, preferredNode?: string) {
    this.#context = context;
    this.#route = context.nodes.route(preferredNode);
    this.#passes = new Passes(context.window, priority, (parts) => this.#deliver(parts));
  }

  /** A drop that was read before costs only its manifest, and whatever the node then says it lacks. */
  async run(drops: Drop[], onRead?: () => void): Promise<Map<Drop, UploadResult>> {
    const checked = new Set<string>();
    try {
      for (const drop of drops) {
        if (drop.manifest) this.#addItem(drop);
        else await this.#withReader(drop, (reader) => this.#readThrough(drop, reader), checked);
      }
      onRead?.();
      while (this.#items.size > 0) {
        const items = [...this.#items.values()];
        const outcomes = await this.#passes.finish(items);
        for (const item of items) await this.#consider(item, outcomes.get(item.id) as Outcome);
      }
    } catch (thrown) {
      const error = asFailure(thrown);
      for (const drop of drops.filter((drop) => !this.#results.has(drop))) {
        this.#results.set(drop, error);
        // A gateway, or a node of the first release, refuses a whole pass for one file's sake.
        if (hasCode(error, 'too_large', 'bad_batch', 'bad_index', 'bad_checksum', 'forbidden'))
          drop.note({ alone: true });
      }
    } finally {
      await this.#passes.idle();
    }
    for (const [drop, result] of this.#results) {
      const short = typeof result !== 'number' && hasCode(result, 'short_of_copies', 'too_large');
      // The node may be the one that is cut off, or have a lower --max-fragment, so the next attempt goes to another.
      drop.assign(short ? this.#context.nodes.after(this.#route.url) : this.#route.url);
      // No node can name the gaps that a lost pass left in a bare file, so it is read again.
      if (drop.record.bare && typeof result !== 'number') drop.stopCutting(drop.record.receipt);
    }
    return this.#results;
  }

  #addItem(drop: Drop): Item {
    const { id, head } = identityOf(drop.record);
    const item = { id, head, drop, pushed: 0 };
    this.#items.set(id, item);
    return item;
  }

  #conclude(drop: Drop, result: UploadResult, id = identityOf(drop.record).id): void {
    this.#results.set(drop, result);
    this.#items.delete(id);
    this.#passes.discard(id);
  }

  /** Trouble with one source ends that drop's attempt, and no other's. */
  async #withReader(drop: Drop, use: (reader: SourceReader) => Promise<void>, checked?: Set<string>): Promise<void> {
    let reader: SourceReader | undefined;
    try {
      reader = new SourceReader(this.#context.state.pathOf(drop), drop.record.stamp, checked);
      await use(reader);
    } catch (error) {
      if (!(error instanceof DropmeshError) || !error.code.startsWith('source_')) throw error;
      this.#conclude(drop, error);
    } finally {
      reader?.close();
    }
  }

  async #queue({ id, head }: Item, index: number, plain: Buffer, checksum?: string): Promise<void> {
    const fragment = pack(id, index, plain, checksum, !head.bare);
    if (this.#passes.isFullFor(fragment)) await this.#passes.send();
    this.#passes.add({ id, head }, fragment);
  }

  async #readThrough(drop: Drop, reader: SourceReader): Promise<void> {
    const { record } = drop;
    if (totalOf(record) > limits.fileFragments) {
      throw new DropmeshError('source_stuck', `it needs over ${limits.fileFragments} fragments: raise --fragment-size`);
    }
    // After a crash the source is only hashed. Its manifest then has the node say what is left to send.
    const resumed = drop.stage !== 'found' && !drop.cutter;
    drop.assign(this.#route.url);
    const sent = record.bare ? (record.sent ?? 0) : resumed ? totalOf(record) : 0;
    if (drop.stage === 'found') this.#context.state.begin(drop);
    const item = this.#addItem(drop);
    const cutter = drop.startCutting();
    while (cutter.next <= item.head.total) {
      if (this.#passes.refused.has(item.id)) return;
      if (this.#slice.isOver) await this.#slice.yield(this.#context.signal);
      const index = cutter.next;
      const plain = reader.read(index, record.fragmentSize);
      const checksum = cutter.add(plain);
      if (index > sent) await this.#queue(item, index, plain, checksum);
    }
    drop.stopCutting(cutter.finish(Math.round(record.stamp.mtimeMs)));
  }

  async #sendMissing(item: Item, missing: Range[], reader: SourceReader): Promise<void> {
    for (const index of indexesIn(missing)) {
      if (index > item.head.total || this.#passes.refused.has(item.id)) return;
      if (this.#slice.isOver) await this.#slice.yield(this.#context.signal);
      await this.#queue(item, index, reader.read(index, item.drop.record.fragmentSize));
    }
  }

  async #consider(item: Item, { receipt, error, missing, pushed }: Outcome): Promise<void> {
    const { drop, id, head } = item;
    if (receipt) return this.#conclude(drop, Math.max(receipt.stores.length, 1), id);
    const lacked = JSON.stringify([this.#route.url, missing]);
    if (missing?.length && lacked !== item.lacked) {
      item.lacked = lacked;
      return this.#withReader(drop, (reader) => this.#sendMissing(item, missing, reader));
    }
    item.pushed += pushed ?? 0;
    if (pushed && item.pushed <= head.total * limits.copies) return;
    const { code = 'bad_reply', message = 'the node gave no receipt' } = error ?? {};
    this.#conclude(drop, new DropmeshError(code, message), id);
  }

  async #deliver(parts: Part[]): Promise<Outcome[]> {
    const { state, nodes, window, wire, signal } = this.#context;
    // Before any byte leaves: a restart must know this file's timestamp, or it would store the file twice.
    await state.syncOrGiveUp(signal);
    const bytes = packedBytesOf(parts);
    const outcomes = await nodes.call(this.#route, (url) =>
      window.time(bytes, (timeoutMs) => wire(url, parts, { timeoutMs, signal })),
    );
    parts.forEach(({ id, fragments }, i) => {
      const drop = this.#items.get(id)?.drop;
      if (!drop || outcomes[i]?.error || fragments.length === 0) return;
      drop.note({ failures: 0, problem: undefined });
      const { record } = drop;
      if (record.node === this.#route.url && !record.bare) return;
      if (drop.assign(this.#route.url))
        throw new DropmeshError('incomplete', 'its node failed, so it starts over on the next');
      if (record.bare) drop.noteSent(fragments.at(-1)?.index);
      state.save(drop);
    });
    return outcomes;
  }
}
