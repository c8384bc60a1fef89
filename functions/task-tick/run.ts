import { DropmeshError, hasCode, isBrokenConnection, messageOf } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import type { Uses } from '../../shared/mesh/context.ts';
import type { JobContext } from '../../shared/store/jobs.ts';
import type { Store } from '../../shared/store/store.ts';
import { type TaskDoc, tasksOf } from '../../shared/tasks/documents.ts';
import { inputOf } from '../../shared/tasks/plan.ts';
import type { TaskRun, TaskType, TaskTypes } from '../../shared/tasks/task-type.ts';

export interface TaskContext extends JobContext, Uses<'log'> {
  taskTypes: TaskTypes;
  /** 0 is never. */
  scrubEveryMs: number;
}

/** As much of a text as a task keeps. */
export function shortened(text: string): string {
  return text.slice(0, limits.errorChars).toWellFormed();
}

/** Whether another try would meet the same refusal. */
export function isLasting(error: unknown): boolean {
  return error instanceof DropmeshError && error.status < 500;
}

/** Whether the task is to wait, for as long as it takes: for a place to return, or for this node to catch up. */
export function isWait(error: unknown): boolean {
  return hasCode(error, 'folder_unavailable', 'blobs_unavailable', 'behind');
}

/** Whether something is away, or full, that all items need. */
export function isOutage(error: unknown): boolean {
  const codes = ['unreachable', 'search_unavailable', 'store_unavailable', 'store_full', 'short_of_copies', 'ENOSPC'];
  const isMongoAway = error instanceof Error && /^Mongo(Network|ServerSelection|Pool)/.test(error.name);
  return hasCode(error, ...codes) || isMongoAway || isBrokenConnection(error);
}

/** What one tick does for one task: it makes the calls to the task's type, and keeps what they have opened. */
export class Run {
  readonly node: TaskContext;
  readonly type: TaskType;
  readonly task: TaskDoc;
  readonly endsAt: number;
  readonly input: ReturnType<typeof inputOf>;
  readonly #store: Store;
  readonly #opened = new Map<unknown, Promise<unknown>>();
  readonly #closers: (() => Promise<unknown>)[] = [];

  constructor(node: TaskContext, store: Store, type: TaskType, task: TaskDoc, endsAt: number) {
    this.node = node;
    this.type = type;
    this.task = task;
    this.endsAt = endsAt;
    this.input = inputOf(type, task);
    this.#store = store;
  }

  /** Ends with the timeout or the signal, even if `work` pays no heed to either. */
  async call<T>(signal: AbortSignal, work: (run: TaskRun<unknown>) => T | Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const { timeoutMs = limits.requestMs } = this.type;
    const attempt = new AbortController();
    let end!: (reason: unknown) => void;
    const ended = new Promise<never>((_, reject) => {
      end = (reason) => {
        reject(reason);
        attempt.abort(reason);
      };
    });
    const stop = (): void => end(signal.reason);
    const timer = setTimeout(() => end(new DropmeshError('timeout', `it took over ${timeoutMs / 1000} s`)), timeoutMs);
    signal.addEventListener('abort', stop);
    const run: TaskRun<unknown> = {
      id: this.task._id,
      params: this.input.params,
      startedAt: this.task.startedAt,
      signal: attempt.signal,
      use: (open, close) => this.#use(open, close),
      note: (text) => this.#note(text),
    };
    try {
      return await Promise.race([work(run), ended]);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', stop);
    }
  }

  #use<T>(open: (params: unknown) => T | Promise<T>, close?: (opened: T) => unknown): Promise<T> {
    const known = this.#opened.get(open);
    if (known) return known as Promise<T>;
    const opening = Promise.resolve(this.input.params).then(open);
    this.#opened.set(open, opening);
    opening.catch(() => this.#opened.delete(open));
    if (close) this.#closers.push(() => opening.then(close, () => undefined));
    return opening;
  }

  async #note(text: string): Promise<void> {
    const { _id, run } = this.task;
    const hasRoom = { [`notes.${limits.taskNotes - 1}`]: { $exists: false } };
    await tasksOf(this.#store).updateOne({ _id, run, ...hasRoom }, { $addToSet: { notes: shortened(String(text)) } });
  }

  /** Not awaited: what is slow to close, or never opened, must not hold up the next tick. */
  close(): void {
    for (const close of this.#closers.splice(0))
      close().catch((error) => this.node.log.warn(`task ${this.task._id} could not clean up: ${messageOf(error)}`));
  }
}
