import { setMaxListeners } from 'node:events';
import PQueue from 'p-queue';
import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { Alarm, backoffMs, pause, TimeSlice } from '../../shared/base/time.ts';
import type { Store } from '../../shared/store/store.ts';
import { tasksOf } from '../../shared/tasks/documents.ts';
import { asSaved, type OpenItem, type RangeProgress } from './checkpoint.ts';
import type { Entry, ItemReader } from './items.ts';
import { isLasting, isOutage, isWait, type Run } from './run.ts';

/** One holder's work on one range: a reader, a bounded queue, a pool of workers, and a loop that saves checkpoints. */
export class RangeWork {
  /** It has left something for the next tick, which there is no point in trying sooner. */
  waits = false;
  readonly #run: Run;
  readonly #store: Store;
  readonly #readItems: ItemReader;
  readonly #progress: RangeProgress;
  readonly #pool: PQueue;
  /** Breaks off the items that have begun, too. */
  readonly #abort: AbortController;
  readonly #room = new Alarm();
  readonly #slice = new TimeSlice();
  #yielding: Promise<void> | undefined;
  #queueLimit: number;
  /** No further item begins. */
  #halted = false;
  #gotOn = false;
  #successes = 0;
  #outage: unknown;

  constructor(run: Run, store: Store, items: ItemReader, progress: RangeProgress, abort: AbortController) {
    this.#run = run;
    this.#store = store;
    this.#readItems = items;
    this.#progress = progress;
    this.#abort = abort;
    this.#queueLimit = run.task.queueLimit;
    this.#pool = new PQueue({ concurrency: run.task.concurrency });
    this.#pool.on('next', () => this.#room.ring());
    setMaxListeners(0, abort.signal);
  }

  /** Something is done in any case, so that the shortest tick still gets on. */
  get #isOver(): boolean {
    return this.#halted || this.#abort.signal.aborted || (this.#gotOn && performance.now() >= this.#run.endsAt);
  }

  /** Throws what the reader threw, or the outage that stopped the items, after a last checkpoint. */
  async work(): Promise<void> {
    const idle = new AbortController();
    const saving = this.#saveCheckpoints(idle.signal).catch((error) => this.#abort.abort(error));
    try {
      await this.#read();
    } finally {
      await this.#pool.onIdle();
      idle.abort();
      await saving;
      await this.#progress.save({ active: 0, queued: 0 });
    }
    if (this.#outage) throw this.#outage;
  }

  async #saveCheckpoints(idle: AbortSignal): Promise<void> {
    const { _id, run } = this.#run.task;
    const projection = { state: 1, concurrency: 1, queueLimit: 1 };
    while (!idle.aborted) {
      const task = await tasksOf(this.#store).findOne({ _id, run }, { projection });
      if (task?.state === 'paused') this.#halted = true;
      else if (task?.state !== 'running') return this.#abort.abort(new DropmeshError('busy', 'the task has ended'));
      this.#pool.concurrency = task.concurrency;
      this.#queueLimit = task.queueLimit;
      this.#room.ring();
      await this.#progress.save({ active: this.#pool.pending, queued: this.#pool.size });
      await pause(limits.taskCheckpointMs, idle);
    }
  }

  async #waitFor(condition: () => boolean): Promise<boolean> {
    while (!this.#isOver && !condition()) await this.#room.wait(Infinity, this.#abort.signal);
    return !this.#isOver;
  }

  async #read(): Promise<void> {
    const { position } = this.#progress;
    // An item that waits for the next tick can hold the cursor back when all else is done.
    while (
      (await this.#waitFor(() => position.mayRead || this.#pool.size + this.#pool.pending === 0)) &&
      position.mayRead
    ) {
      await this.#yield();
      const { entries, next, idle = false } = await this.#readItems(position.cursor, this.#abort.signal);
      const openItems = position.add(
        entries.map(({ key }) => key),
        next,
      );
      if (position.isSettled) this.#gotOn = true;
      for (const [i, opened] of openItems.entries()) {
        if (!opened) continue;
        if (!(await this.#waitFor(() => this.#pool.size < this.#queueLimit))) return;
        void this.#pool.add(() => this.#handle(entries[i] as Entry, opened));
      }
      this.waits ||= idle;
      if (next === undefined || idle) return;
    }
  }

  /** Items that never wait for anything would keep the node's requests waiting. */
  #yield(): Promise<void> | undefined {
    if (!this.#slice.isOver) return undefined;
    this.#yielding ??= this.#slice
      .yield(this.#abort.signal)
      .catch(() => undefined)
      .finally(() => {
        this.#yielding = undefined;
      });
    return this.#yielding;
  }

  /** Never throws. An item that it leaves unfinished holds the checkpoint back, and is read again. */
  async #handle({ key, item, fault }: Entry, opened: OpenItem): Promise<void> {
    const { signal } = this.#abort;
    const { headway } = this.#progress.position;
    const successes = this.#successes;
    while (!this.#isOver) {
      await this.#yield();
      const { tries = 0, resume } = headway.get(opened.keyHash) ?? {};
      try {
        if (fault) throw fault;
        const outcome = await this.#run.call(signal, (run) => this.#run.type.handle(item, { ...run, resume }));
        this.#successes++;
        if (typeof outcome !== 'object' || outcome?.resume === undefined)
          return this.#progress.succeed(opened, outcome);
        headway.set(opened.keyHash, { tries, resume: asSaved(outcome.resume) });
        this.waits ||= outcome.later ?? false;
        if (outcome.later) return;
      } catch (error) {
        if (signal.aborted) return;
        const isLast = isLasting(error) || tries + 1 >= limits.taskItemTries;
        // While nothing else gets through either, it is no fault of this item, and the next would fail as quickly.
        if (isWait(error) || (isLast && isOutage(error) && this.#successes === successes)) {
          headway.set(opened.keyHash, { tries: 0, resume });
          this.#outage = error;
          this.#halted = true;
          return;
        }
        if (isLast) return this.#progress.fail(opened, key, item, error);
        headway.set(opened.keyHash, { tries: tries + 1, resume });
        await pause(backoffMs(tries + 1), signal);
      } finally {
        this.#gotOn = true;
      }
    }
  }
}
