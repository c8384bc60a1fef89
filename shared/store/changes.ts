import { randomBytes } from 'node:crypto';
import * as v from 'valibot';
import { idsOf } from '../base/arrays.ts';
import { DropmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { insertNew } from '../base/mongo-insert.ts';
import { decodeCursor, encodeCursor } from '../base/paging.ts';
import { ByteCount } from '../protocol/file.ts';
import type { ChangesPage } from '../protocol/listings.ts';
import type { ChangesQuery } from '../protocol/queries.ts';
import { isRunInScope, type RunChangesPage, runKeyOf } from '../protocol/runs.ts';
import { inScope, isLimited, type KeyScope } from '../protocol/scope.ts';
import { core } from './collections.ts';
import type { ChangeEntry, ChangePageDoc } from './documents.ts';
import { fileIn, findFiles, infoOf } from './file-docs.ts';
import { readListsAbove } from './runs.ts';
import type { Store } from './store.ts';

// Writes become visible in no particular order, so a cursor over times or counters can step over one. Instead, each
// change sets a flag on its file, in the same write, and readers add flagged files to an append-only log.
// A page's number is its lock: of two readers that build the same page, one inserts it and the other reads it.

const Position = v.strictTuple([v.string(), ByteCount, v.string(), ByteCount]);

const kinds = [
  { type: 'complete', flag: 'unloggedCompletion', time: 'storedAt' },
  { type: 'deleted', flag: 'unloggedDeletion', time: 'deletedAt' },
  { type: 'restored', flag: 'unloggedRestore', time: 'restoredAt' },
] as const;

/** Writes the page after `last`, which was the newest a moment ago, if there is anything to put in it. */
async function appendPage(store: Store, last: ChangePageDoc): Promise<void> {
  const entries: ChangeEntry[] = [];
  for (const { type, flag } of kinds) {
    // Cleared here and not by the page's writer, so that its crash cannot log a change twice.
    const ids = last.entries.filter((entry) => entry.type === type).map((entry) => entry.id);
    if (ids.length > 0)
      await store[core].files.updateMany({ _id: { $in: ids }, [flag]: true }, { $unset: { [flag]: 1 } });
  }
  for (const { type, flag, time } of kinds) {
    const options = {
      sort: { [time]: 1 },
      limit: limits.page,
      projection: { [time]: 1, storedAt: 1, unloggedCompletion: 1, run: 1 },
    } as const;
    const logged = new Set(entries.map((entry) => entry.id));
    for (const file of await store[core].files.find({ [flag]: true }, options).toArray()) {
      // A deletion never overtakes its file's completion.
      if (type === 'deleted' && file.unloggedCompletion && !logged.has(file._id)) continue;
      const at = new Date(Math.max(Number(file[time]), Number(file.storedAt ?? 0)));
      entries.push({ id: file._id, type, at, run: file.run });
    }
  }
  if (entries.length === 0) return;
  const oldest = entries.sort((a, b) => a.at.getTime() - b.at.getTime()).slice(0, limits.page);
  await insertNew(store[core].changes, [{ _id: last._id + 1, nonce: randomBytes(6).toString('hex'), entries: oldest }]);
}

async function pageAfter(store: Store, page: ChangePageDoc): Promise<ChangePageDoc | null> {
  const find = (): Promise<ChangePageDoc | null> => store[core].changes.findOne({ _id: page._id + 1 });
  return (await find()) ?? appendPage(store, page).then(find);
}

async function positionOf(store: Store, cursor?: string): Promise<{ page: ChangePageDoc; offset: number }> {
  const start = { _id: 0, nonce: '', entries: [] };
  if (!cursor) return { page: start, offset: 0 };
  const [storeId, number, nonce, offset] = decodeCursor(Position, cursor);
  const page = number === 0 ? start : await store[core].changes.findOne({ _id: number });
  if (storeId === store.storeId && page?.nonce === nonce) return { page, offset };
  throw new DropmeshError('bad_cursor', 'the cursor is from another store, or from before this one was restored');
}

/** Whether each entry is about a file, or a run, in the scope. */
async function areWithin(store: Store, entries: ChangeEntry[], scope: KeyScope): Promise<(id: string) => boolean> {
  if (!isLimited(scope) || entries.length === 0) return () => true;
  const files = await findFiles(store, idsOf(entries));
  return (id) => inScope(scope, fileIn(files, id));
}

/** One page of the entries of files, or of those that bear on runs. */
async function readLog(
  store: Store,
  { after, limit }: ChangesQuery,
  scope: KeyScope,
  ofRuns: boolean,
): Promise<ChangesPage> {
  let { page, offset } = await positionOf(store, after);
  const entries: ChangeEntry[] = [];
  const isOfKind = ({ run, type }: ChangeEntry): boolean => ofRuns === (run ?? type === 'restored');
  const deadline = isLimited(scope) || ofRuns ? performance.now() + limits.stepsMs : Infinity;
  let more: true | undefined;
  while (!more) {
    const isWithin = await areWithin(store, page.entries.slice(offset).filter(isOfKind), scope);
    for (; offset < page.entries.length && entries.length < limit; offset++) {
      const entry = page.entries[offset] as ChangeEntry;
      if (isOfKind(entry) && isWithin(entry.id)) entries.push(entry);
    }
    const next = entries.length < limit && (await pageAfter(store, page));
    if (!next) break;
    page = next;
    offset = 0;
    more = performance.now() > deadline || undefined;
  }
  const files = await findFiles(store, idsOf(entries));
  // The reader acts on these, so they must outlive a crash even if another reader's insert is still in flight.
  if (entries.length > 0) await store[core].changes.updateOne({ _id: page._id }, { $set: { nonce: page.nonce } });
  return {
    changes: entries.map(({ id, type, at }) => ({
      id,
      type: type === 'complete' ? type : 'deleted',
      at: at.toISOString(),
      file: infoOf(store, fileIn(files, id)),
    })),
    next: encodeCursor([store.storeId, page._id, page.nonce, offset]),
    more,
  };
}

export function listChanges(store: Store, query: ChangesQuery, scope: KeyScope = {}): Promise<ChangesPage> {
  return readLog(store, query, scope, false);
}

/**
 * A run comes when its list does, and again when a file in its folder counts as restored. The new file itself arrives
 * too early for that: a reader would find the run still incomplete, and pass it over for good.
 */
export async function listRunChanges(store: Store, query: ChangesQuery, scope: KeyScope): Promise<RunChangesPage> {
  const { changes, next, more } = await readLog(store, query, scope, true);
  const restored = changes.flatMap(({ file }) => (file.restoredAs ? file : []));
  const lists = await readListsAbove(store, restored);
  const runs = changes.flatMap(({ id, type, file, at }) => {
    if (!file.restoredAs) return type === 'complete' ? { id, ...runKeyOf(file), at } : [];
    return lists
      .map((list) => ({ id: list._id, ...runKeyOf(list), at }))
      .filter(({ producer, name }) => producer === file.producer && file.filename.startsWith(`${name}/`));
  });
  const once = new Map(runs.filter((run) => isRunInScope(scope, run)).map((run) => [run.id, run]));
  return { changes: [...once.values()], next, more: more ?? (changes.length === query.limit || undefined) };
}
