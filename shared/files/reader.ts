import { DropmeshError, hasCode, messageOf } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { isAway } from '../blobs/watched-place.ts';
import type { Uses } from '../mesh/context.ts';
import type { FileHead } from '../protocol/file.ts';
import { type Fragment, type Part, unpackInParallel } from '../protocol/fragment.ts';
import type { Layout } from '../protocol/listings.ts';
import { pull, storePulled } from '../replication/transfer.ts';
import { withBytes } from '../store/bytes.ts';
import { markDamaged } from '../store/damage.ts';
import type { Lookup } from '../store/lookup.ts';
import { peersInOrder } from '../store/peer-state.ts';
import { readFragments } from '../store/read-fragments.ts';
import type { Store } from '../store/store.ts';

export type ReadContext = Uses<'peers' | 'log' | 'metrics'>;

export interface FileToRead {
  id: string;
  head: FileHead;
  layout: Layout;
  /** Whether this store completed the file with that layout. */
  local: boolean;
  only?: Lookup['only'];
  /** For a check of this store's bytes: while they are away, the peers' are no substitute. */
  ownBytes?: boolean;
}

/** Reads one file from the stores that completed it with one digest, so bytes that disagree are never mixed. */
export class Reader {
  /** Whether it has met damage in this store. */
  metDamage = false;
  readonly #node: ReadContext;
  readonly #store: Store;
  readonly #file: FileToRead;
  /** Where the last run began. In a file without a stride, a later call goes on from there. */
  #lastRun = { index: 1, position: 0 };

  constructor(node: ReadContext, store: Store, file: FileToRead) {
    this.#node = node;
    this.#store = store;
    this.#file = file;
  }

  /** The bytes from `start` up to `end`, checked. It throws rather than end short. `ahead` is as for `runs`. */
  async *bytes(start: number, end: number, ahead: number): AsyncGenerator<Buffer> {
    const { head, layout } = this.#file;
    const { stride } = layout;
    // Where fragments differ in size, a position is only found by reading up to it.
    const known = this.#lastRun.position <= start ? this.#lastRun : { index: 1, position: 0 };
    let index = stride ? Math.min(Math.floor(start / stride) + 1, head.total) : known.index;
    let position = stride ? (index - 1) * stride : known.position;
    const last = stride ? Math.min(Math.ceil(end / stride), head.total) : head.total;
    if (position >= end) return;
    for await (const run of this.runs(index, last, ahead)) {
      this.#lastRun = { index, position };
      const pieces = run.map((plain) => {
        if (stride && index < head.total && plain.length !== stride) throw this.#damaged(index);
        const piece = plain.subarray(Math.max(start - position, 0), Math.max(end - position, 0));
        position += plain.length;
        index++;
        return piece;
      });
      if (position < end && index > last) throw this.#damaged(last);
      if (run.length <= limits.readRunPieces) yield* pieces;
      else yield Buffer.concat(pieces);
      if (position >= end) return;
    }
  }

  /** The fragments in order, a run at a time. So many later runs are fetched while the caller is at work on one. */
  async *runs(next: number, last: number, runsAhead = 1): AsyncGenerator<Buffer[]> {
    const { stride } = this.#file.layout;
    const runBytes = limits.readRunBytes * (runsAhead > 1 ? 2 : 1);
    const length = stride ? Math.min(Math.floor(runBytes / stride) || 1, limits.page) : limits.page;
    // Without a stride, where a run starts is known only once the one before it has come.
    const depth = stride ? Math.max(runsAhead, 1) : 1;
    const ahead: { first: number; run: Promise<Buffer[]> }[] = [];
    const fetchAhead = (): void => {
      for (let first = next + ahead.length * length; ahead.length < depth && first <= last; first += length) {
        const run = this.#run(first, Math.min(first + length - 1, last), runBytes);
        // Awaited in a later round, which may be a long while off.
        run.catch(() => undefined);
        ahead.push({ first, run });
      }
    };
    const dropAhead = (): Promise<unknown> => Promise.allSettled(ahead.splice(0).map(({ run }) => run));
    try {
      fetchAhead();
      for (let pending = ahead.shift(); pending; pending = ahead.shift()) {
        const run = await pending.run;
        next += run.length;
        if (ahead[0]?.first !== next) await dropAhead();
        if (runsAhead > 0) fetchAhead();
        yield run;
        fetchAhead();
      }
    } finally {
      await dropAhead();
    }
  }

  #damaged(index: number): DropmeshError {
    return new DropmeshError('damaged', `no node that answers has fragment ${index} of this file intact`);
  }

  /** The plain bytes of the intact fragments that follow each other from `first` on. */
  async #leading(fragments: Fragment[], first: number): Promise<Buffer[]> {
    const checked = await Promise.all(fragments.map((fragment) => unpackInParallel(this.#file.id, fragment)));
    const end = checked.findIndex((plain, i) => !plain || fragments[i]?.index !== first + i);
    return checked.slice(0, end < 0 ? undefined : end) as Buffer[];
  }

  /** At least the fragment `first`. */
  async #run(first: number, last: number, maxBytes: number): Promise<Buffer[]> {
    const { id, local, only } = this.#file;
    // A repair would outdate it.
    this.#file.only = undefined;
    if (!local) return this.#fromPeers(first, last, maxBytes, false);
    let fragments: Fragment[];
    try {
      fragments = await (only
        ? withBytes(this.#store, [only])
        : readFragments(this.#store, id, first, last, { maxBytes, batchSize: limits.filePage }));
    } catch (outage) {
      if (!isAway(outage) || this.#file.ownBytes) throw outage;
      return this.#fromPeers(first, last, maxBytes, false).catch((error) =>
        Promise.reject(hasCode(error, 'damaged') ? outage : error),
      );
    }
    const run = await this.#leading(fragments, first);
    if (run.length > 0) return run;
    this.#node.log.warn({ id }, `fragment ${first} is damaged`);
    this.metDamage = true;
    await markDamaged(this.#store, id, [first]);
    return this.#fromPeers(first, last, maxBytes, true);
  }

  async #fromPeers(first: number, last: number, maxBytes: number, repair: boolean): Promise<Buffer[]> {
    const { id, head, layout } = this.#file;
    const wants = [{ id, digest: layout.digest, first, last }];
    for (const peer of peersInOrder(this.#store)) {
      const pulled = await this.#node.peers.link(peer).attempt(this.#store, (link) => pull(link, wants, maxBytes));
      const fragments = pulled?.parts[0]?.fragments ?? [];
      const run = await this.#leading(fragments, first);
      if (run.length === 0) continue;
      if (repair) await this.#repair({ id, head, fragments: fragments.slice(0, run.length) }, peer.name);
      return run;
    }
    throw this.#damaged(first);
  }

  /** The reader gets its bytes even if they cannot be written back; the damage stays marked for a tick. */
  async #repair(part: Part, peer: string): Promise<void> {
    await storePulled(this.#node, this.#store, [part], { syncedFromConsumer: peer, trusted: new Set([part.id]) }).catch(
      (error) => this.#node.log.warn({ id: part.id }, `a repair failed: ${messageOf(error)}`),
    );
  }
}
