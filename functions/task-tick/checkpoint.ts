import { DropmeshError, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { toMsgpack } from '../../shared/protocol/msgpack.ts';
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
import { type OpenItem, Position } from './position.ts';
import { shortened } from './run.ts';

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
