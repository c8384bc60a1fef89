import type * as v from 'valibot';

/** One run of a task, as its type sees it. */
export interface TaskRun<Params> {
  readonly id: string;
  readonly params: Params;
  /** When this run began, by the database's clock. */
  readonly startedAt: Date;
  /** Aborts when this call has to end: it has timed out, the task is cancelled, the lease lost, or the process stops. */
  readonly signal: AbortSignal;
  /** Opens something, such as a connection, once for all calls of this tick that pass the same `open`. */
  use<T>(open: (params: Params) => T | Promise<T>, close?: (opened: T) => unknown): Promise<T>;
  /** Leaves a line for whoever looks at the task. */
  note(text: string): Promise<void>;
}

/** One try at one item. */
export interface TaskStep<Params> extends TaskRun<Params> {
  /** What the last step of this item returned as `resume`. */
  readonly resume: unknown;
}

export interface TaskRange<Bounds> {
  bounds: Bounds;
  /** How many items it has, if that is cheap to know. */
  total?: number;
  /** A range starts only after all those of lower stages have ended. 0 by default. */
  stage?: number;
  /** It never ends: after an empty page it is read again in the next tick, from that page's `next`. */
  endless?: boolean;
}

export interface TaskPage<Item, Cursor> {
  items: Item[];
  /** Where the next page starts. Left out, the range ends here. */
  next?: Cursor;
}

/**
 * Nothing; or a word under which the task counts the item, such as `repaired`; or, after one step of a long item, how
 * to go on with it, in this tick or, with `later`, in the next. Other items go on meanwhile.
 */
export type TaskOutcome = undefined | string | { resume: unknown; later?: boolean };

/**
 * How to read a source, and what to do with an item. Bounds, cursors, `resume` and failed items are saved as
 * MessagePack, so they are plain data, bytes and dates. An item may be handled again after a crash.
 */
export interface TaskType<Params = unknown, Bounds = unknown, Item = unknown, Cursor = unknown> {
  name: string;
  description?: string;
  /** Without this, the type takes none. */
  params?: v.GenericSchema<unknown, Params>;
  /** Checks the ranges that a caller gives in place of `split`. Without this, a caller cannot give any. */
  bounds?: v.GenericSchema<unknown, Bounds>;
  /** What a key needs beside `admin` to start it. */
  rights?: ('read' | 'send' | 'delete')[];
  /** It touches only the files that its parameters `producer` and `prefix` select, so a key with a scope may start it. */
  scoped?: boolean;
  defaults?: { concurrency?: number; queueLimit?: number };
  /** How long one call of `split`, `read` or `handle` may take; a minute by default. */
  timeoutMs?: number;
  split(run: TaskRun<Params>): TaskRange<Bounds>[] | Promise<TaskRange<Bounds>[]>;
  read(
    bounds: Bounds,
    cursor: Cursor | undefined,
    run: TaskRun<Params>,
  ): TaskPage<Item, Cursor> | Promise<TaskPage<Item, Cursor>>;
  /** Tells an item from all others of the task, and names it if it fails. The item as JSON by default. */
  key?(item: Item): string;
  /** An item that throws is tried again, unless the error is a DropmeshError with a 4xx status. */
  // biome-ignore lint/suspicious/noConfusingVoidType: a handler need not return anything
  handle(item: Item, step: TaskStep<Params>): TaskOutcome | void | Promise<TaskOutcome | void>;
}

/** By name. */
export type TaskTypes = Map<string, TaskType>;

/** Infers the types of the parameters, bounds, items and cursors. */
export function defineTask<Params, Bounds, Item, Cursor>(
  type: TaskType<Params, Bounds, Item, Cursor>,
): TaskType<Params, Bounds, Item, Cursor> {
  return type;
}
