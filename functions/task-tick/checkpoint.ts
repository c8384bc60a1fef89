import { hash } from 'node:crypto';
import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { fromMsgpack, toMsgpack } from '../../shared/protocol/msgpack.ts';
import type { Store } from '../../shared/store/store.ts';
import {
  type FailureDoc,
  failureKey,
  failuresOf,
  type RangeDoc,
  rangeKey,
  rangesOf,
  type TaskDoc,
} from '../../shared/tasks/documents.ts';
import { shortened } from './run.ts';

/** How far an unfinished item has come. */
export interface Attempts {
  tries: number;
  resume?: unknown;
}

interface Page {
  /** From where it was read. */
  cursor: unknown;
  open: number;
  finished: string[];
}

/** An item between its reading and its end. */
export interface OpenItem {
  keyHash: string;
  page: Page;
}

interface Saved {
  cursor?: unknown;
  finished: string[];
  headway: [string, Attempts][];
}

/** A value as the next holder would get it. One that cannot be saved shows at once, and not at the next checkpoint. */
export function asSaved(value: unknown): unknown {
  return fromMsgpack(toMsgpack(value));
}

/**
 * Where a range stands. It is saved as the cursor of the oldest page with an unfinished item, and the hashes of the
 * items that are finished from there on. So the next holder misses none, and counts none twice.
 */
export class Position {
  /** Of the page to be read next. */
  cursor: unknown;
  readonly headway: Map<string, Attempts>;
  readonly #pages: Page[] = [];
  /** Finished under an earlier holder, and not yet read again. */
  readonly #inherited: Set<string>;
  #lead = 0;
  #readAll = false;

  constructor(bytes?: Buffer) {
    const saved = bytes ? (fromMsgpack(bytes) as Saved) : undefined;
    this.cursor = saved?.cursor;
    this.headway = new Map(saved?.headway);
    this.#inherited = new Set(saved?.finished);
  }

  get isSettled(): boolean {
    return this.#pages.length === 0;
  }

  get isDone(): boolean {
    return this.#readAll && this.isSettled;
  }

  /** One slow item may hold the cursor back only so far. */
  get mayRead(): boolean {
    return this.#lead < limits.taskLead;
  }

  /** Takes in a page. An item that is finished already is left out. */
  add(keys: string[], next: unknown): (OpenItem | undefined)[] {
    const page: Page = { cursor: this.cursor, open: 0, finished: [] };
    const openItems = keys.map((key) => {
      const keyHash = hash('sha256', key, 'base64').slice(0, 12);
      if (!this.#inherited.delete(keyHash)) return { keyHash, page };
      page.finished.push(keyHash);
      return undefined;
    });
    page.open = keys.length - page.finished.length;
    this.#lead += page.finished.length;
    this.#pages.push(page);
    this.cursor = next;
    this.#readAll = next === undefined;
    this.#advance();
    return openItems;
  }

  finish({ keyHash, page }: OpenItem): void {
    this.headway.delete(keyHash);
    page.finished.push(keyHash);
    page.open--;
    this.#lead++;
    this.#advance();
  }

  #advance(): void {
    while (this.#pages[0]?.open === 0) this.#lead -= this.#pages.shift()?.finished.length ?? 0;
  }

  toBytes(): Buffer {
    const [oldest = this] = this.#pages;
    // A source that drains as it is handled never brings its items again, so the oldest hashes have to go.
    const finished = [
      ...[...this.#inherited].slice(-3 * limits.taskLead),
      ...this.#pages.flatMap((page) => page.finished),
    ];
    return toMsgpack({ cursor: oldest.cursor, finished, headway: [...this.headway] } satisfies Saved);
  }
}

function savable(item: unknown): Buffer | undefined {
  try {
    const bytes = toMsgpack(item);
    return bytes.length <= limits.rpcBodyBytes ? bytes : undefined;
  } catch {
    return undefined;
  }
}

/** The counts, failures and position of one range. A checkpoint has all three as of one moment. */
export class RangeProgress {
  readonly position: Position;
  /** By this holder. */
  handled = 0;
  readonly #store: Store;
  readonly #doc: RangeDoc;
  readonly #outcomes: Map<string, number>;
  readonly #failures: FailureDoc[] = [];
  #rated: { at: number; handled: number };

  private constructor(store: Store, doc: RangeDoc) {
    this.position = new Position(doc.position);
    this.#store = store;
    this.#doc = doc;
    this.#outcomes = new Map(doc.outcomes);
    this.#rated = { at: performance.now() - Math.max(store.now.getTime() - doc.at.getTime(), 0), handled: 0 };
  }

  /** Shuts earlier holders out. Resolves with null if the range has ended, or a later holder has come. */
  static async open(store: Store, task: TaskDoc, range: number, fence: number): Promise<RangeProgress | null> {
    const fresh = { done: false, succeeded: 0, failed: 0, outcomes: [], active: 0, queued: 0, rate: 0, at: store.now };
    const doc = await rangesOf(store).findOneAndUpdate(
      { _id: rangeKey(task, range) },
      { $max: { fence }, $setOnInsert: fresh },
      { upsert: true, returnDocument: 'after', ...store.lazily },
    );
    return doc && !doc.done && doc.fence === fence ? new RangeProgress(store, doc) : null;
  }

  get failed(): number {
    return this.#doc.failed;
  }

  succeed(opened: OpenItem, outcome: unknown): void {
    this.#doc.succeeded++;
    this.#finish(opened);
    if (typeof outcome !== 'string') return;
    const given = shortened(outcome);
    const word = this.#outcomes.has(given) || this.#outcomes.size < limits.taskOutcomes ? given : 'other';
    this.#outcomes.set(word, (this.#outcomes.get(word) ?? 0) + 1);
  }

  fail(opened: OpenItem, key: string, item: unknown, error: unknown): void {
    this.#failures.push({
      _id: failureKey(this.#doc._id, ++this.#doc.failed),
      fence: this.#doc.fence,
      key: key.slice(0, 2 * limits.filenameBytes).toWellFormed(),
      error: shortened(messageOf(error)),
      item: savable(item),
      at: new Date(),
    });
    this.#finish(opened);
  }

  #finish(opened: OpenItem): void {
    this.position.finish(opened);
    this.handled++;
  }

  /** An average in which each moment counts less as it ages. */
  #updateRate(): number {
    const now = { at: performance.now(), handled: this.handled };
    const ms = Math.max(now.at - this.#rated.at, 1);
    const kept = Math.exp(-ms / limits.taskRateMs);
    this.#doc.rate = kept * this.#doc.rate + ((1 - kept) * 1000 * (now.handled - this.#rated.handled)) / ms;
    this.#rated = now;
    return this.#doc.rate;
  }

  /** Its loss in a crash of the store only has some items handled again. */
  async save(load: Pick<RangeDoc, 'active' | 'queued'>): Promise<void> {
    const { _id, fence, succeeded, failed } = this.#doc;
    const counts = { succeeded, failed, outcomes: [...this.#outcomes], rate: this.#updateRate() };
    const done = this.position.isDone;
    const $set = { ...load, ...counts, done, position: done ? Buffer.alloc(0) : this.position.toBytes() };
    const failures = this.#failures.map((replacement) => ({
      replaceOne: { filter: { _id: replacement._id, fence: { $lte: fence } }, replacement, upsert: true },
    }));
    const { lazily } = this.#store;
    if (failures.length > 0) await failuresOf(this.#store).bulkWrite(failures, { ordered: false, ...lazily });
    this.#failures.splice(0, failures.length);
    const saved = await rangesOf(this.#store).updateOne({ _id, fence }, { $set, $currentDate: { at: true } }, lazily);
    if (saved.matchedCount === 0) throw new DropmeshError('busy', 'another tick has taken over the range');
  }
}
