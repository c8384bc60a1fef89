import type * as v from 'valibot';

/** One run of a task, as its type sees it. */
export interface TaskRun<Params> {
  readonly id: string;
  readonly params: Params;
  /** When this run began, by the database's clock. */
  readonly startedAt: Date;
  /** Aborts when the work has to end now: the range's lease is lost, the task is cancelled, or the process stops. */
  readonly signal: AbortSignal;
}

/** One try at one item. */
export interface TaskStep<Params> extends TaskRun<Params> {
  /** What the last try at this item returned as `resume`. */
  readonly resume: unknown;
  /** Whether the tick's time is over. A long item then returns `{ resume }`, and goes on in a later tick. */
  timeIsUp(): boolean;
}

export interface TaskRange<Bounds> {
  bounds: Bounds;
  /** How many items it has, if that is cheap to know. */
  total?: number;
  /** A range starts only after all those of lower stages have ended. 0 by default. */
  stage?: number;
}

export interface TaskPage<Item, Cursor> {
  items: Item[];
  /** Where the next page starts. Left out, the range ends here. */
  next?: Cursor;
}

/** Nothing; or a word under which the task counts the item, such as `repaired`; or how to go on with it later. */
export type TaskOutcome = undefined | string | { resume: unknown };

/**
 * How to read a source, and what to do with an item. Bounds, cursors, `resume` and failed items are saved as
 * MessagePack, so they are plain data, bytes and dates. An item may be handled again after a crash.
 */
export interface TaskType<Params = unknown, Bounds = unknown, Item = unknown, Cursor = unknown> {
  name: string;
  description?: string;
  params: v.GenericSchema<unknown, Params>;
  /** With this, a caller may give its own ranges, and `split` is not called. */
  bounds?: v.GenericSchema<unknown, Bounds>;
  defaults?: { concurrency?: number; queueLimit?: number };
  split(run: TaskRun<Params>): TaskRange<Bounds>[] | Promise<TaskRange<Bounds>[]>;
  read(
    bounds: Bounds,
    cursor: Cursor | undefined,
    run: TaskRun<Params>,
  ): TaskPage<Item, Cursor> | Promise<TaskPage<Item, Cursor>>;
  /** Tells an item from all others of the task, and names it if it fails. */
  key(item: Item): string;
  /** An item that throws is tried again, unless the error is a DropmeshError with a 4xx status. */
  // biome-ignore lint/suspicious/noConfusingVoidType: a handler need not return anything
  handle(item: Item, step: TaskStep<Params>): TaskOutcome | void | Promise<TaskOutcome | void>;
}
