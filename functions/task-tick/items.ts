import { DropmeshError } from '../../shared/base/errors.ts';
import { limits } from '../../shared/base/limits.ts';
import { fromMsgpack } from '../../shared/protocol/msgpack.ts';
import type { Store } from '../../shared/store/store.ts';
import { readCheckpoints, readFailures, type Span } from '../../shared/tasks/documents.ts';
import { asSaved } from './checkpoint.ts';
import type { Run } from './run.ts';

export interface Entry {
  key: string;
  item: unknown;
  /** Why it cannot be handled. */
  fault?: DropmeshError;
}

/** Reads the items of one range, a page at a time. */
export type ItemReader = (
  cursor: unknown,
  signal: AbortSignal,
) => Promise<{ entries: Entry[]; next: unknown; idle?: boolean }>;

function typeItems(run: Run, bounds: unknown, endless = false): ItemReader {
  const { type } = run;
  const keyOf = (item: unknown): string =>
    String(type.key?.(item) ?? (typeof item === 'string' ? item : JSON.stringify(item)));
  return async (cursor, signal) => {
    const page = await run.call(signal, (context) => type.read(bounds, cursor, context));
    if (!Array.isArray(page?.items)) throw new DropmeshError('bad_request', 'read must return { items, next }');
    const next = asSaved(page.next) ?? undefined;
    return {
      entries: page.items.map((item) => ({ key: keyOf(item), item })),
      next,
      idle: endless && page.items.length === 0,
    };
  };
}

function failedItems(run: Run, store: Store, ranges: [number, number]): ItemReader {
  const fault = new DropmeshError('bad_request', 'the item could not be saved for a retry; start the task anew');
  return async (cursor) => {
    const checkpoints = (await readCheckpoints(store, run.task)).slice(...ranges);
    const found = await readFailures(store, checkpoints, cursor as string | undefined, limits.filePage);
    return {
      entries: found.map(({ key, item }) => (item ? { key, item: fromMsgpack(item) } : { key, item, fault })),
      next: found[limits.filePage - 1]?._id,
    };
  };
}

export function itemsOf(run: Run, store: Store, { bounds, retries, endless }: Span, range: number): ItemReader {
  return retries === undefined
    ? typeItems(run, fromMsgpack(bounds), endless)
    : failedItems(run, store, [retries, range]);
}
